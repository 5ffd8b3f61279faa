#include "peers/meeting.h"

#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "launch/node.h"
#include "launch/settings.h"
#include "support/backoff.h"
#include "support/error.h"
#include "support/files.h"
#include "support/units.h"
#include "view/resolve/metadata_cache.h"

namespace sea::peers {
namespace {

constexpr const char* kCardVersion = "sea-peer 2";

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

// The address from which this node reaches a host. Connecting a datagram socket sends nothing.
std::string address_towards(const std::string& host) {
  const addrinfo hints{.ai_family = AF_INET, .ai_socktype = SOCK_DGRAM};
  addrinfo* found = nullptr;
  if (host.empty() || getaddrinfo(host.c_str(), "9", &hints, &found) != 0) return {};
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner{found, freeaddrinfo};
  const Fd probe{socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  sockaddr_storage own{};
  socklen_t size = sizeof own;
  std::array<char, NI_MAXHOST> text{};
  auto* address = reinterpret_cast<sockaddr*>(&own);
  if (connect(probe.get(), found->ai_addr, found->ai_addrlen) == 0 && getsockname(probe.get(), address, &size) == 0)
    getnameinfo(address, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  return text.data();
}

bool is_loopback(std::string_view address) { return address.starts_with("127."); }

// Debian gives a node's own name a loopback address, so the way to the launcher's node may be the only hint.
std::string own_address() {
  if (std::string chosen = setting("interface").text(); !chosen.empty()) return chosen;
  for (const std::string& host : {host_name(), variable("SLURM_LAUNCH_NODE_IPADDR"), variable("MASTER_ADDR")}) {
    if (std::string address = address_towards(host); !address.empty() && !is_loopback(address)) return address;
  }
  return "127.0.0.1";
}

struct Report {
  std::string sender;  // empty for the leader's own
  std::string endpoint;
  std::string host;
  Introduction facts;

  [[nodiscard]] std::string encode() const {
    std::string bytes;
    for (const std::string& text : {endpoint, host, facts.member, std::to_string(facts.weight), facts.settings})
      add_text(bytes, text);
    for (const std::string& base : facts.bases) add_text(bytes, base);
    return bytes;
  }
  static Report decode(const Transport::Received& received) {
    constexpr size_t kFirstBase = 5;
    std::vector<std::string> texts = texts_in(received.bytes.to_string_view());
    texts.resize(std::max(texts.size(), kFirstBase));
    return {received.sender,
            texts[0],
            texts[1],
            {.member = texts[2],
             .weight = std::strtoll(texts[3].c_str(), nullptr, 10),
             .settings = texts[4],
             .bases = {texts.begin() + kFirstBase, texts.end()}}};
  }
};

bool have_files_in_common(const std::vector<Report>& reports) {
  std::vector<std::pair<std::string, const Report*>> bases;
  for (const Report& report : reports) {
    for (const std::string& base : report.facts.bases) bases.emplace_back(base + '/', &report);
  }
  std::ranges::sort(bases);
  return std::ranges::adjacent_find(bases, [](const auto& first, const auto& second) {
           return first.second != second.second && second.first.starts_with(first.first);
         }) != bases.end();
}

std::pair<Verdict, std::string> judge(const std::vector<Report>& reports, int64_t weight) {
  const Introduction& own = reports[0].facts;
  std::set<std::string> members;
  std::set<bool> on_loopback;
  for (const Report& report : reports) {
    members.insert(report.facts.member);
    on_loopback.insert(report.endpoint.starts_with("tcp://127."));
  }
  if (weight < own.total_weight)
    return {Verdict::through_base,
            "only " + counted(reports.size(), "node") + " of this step met within " + format_duration(own.patience) +
                ". Check that all its tasks run under Sea, share " + printable(directory_of(own.place)) +
                " (XDG_STATE_HOME), and can reach " + reports[0].endpoint + " (SEA_INTERFACE)"};
  if (weight > own.total_weight || members.size() != reports.size())
    return {Verdict::through_base, "a node of this step has several runs"};
  if (!have_files_in_common(reports)) return {Verdict::apart, ""};
  const auto differs = [&](const Report& other) {
    return other.facts.settings != own.settings || other.facts.bases != own.bases;
  };
  if (const auto odd = std::ranges::find_if(reports, differs); odd != reports.end())
    return {Verdict::through_base,
            "the tasks on " + printable(reports[0].host) + " and " + printable(odd->host) + " differ in their " +
                (odd->facts.bases != own.bases ? "directories" : "rules, or in their version of Sea") +
                "; give them the same"};
  if (on_loopback.size() > 1)
    return {Verdict::through_base,
            "a node of this step knows only its loopback address; name the network with SEA_INTERFACE"};
  return {Verdict::peers, ""};
}

// The texts are the verdict, its reason, the node's number, and then each node's endpoint and host.
void accept_verdict(Meeting& meeting, const std::string& bytes) {
  const std::vector<std::string> texts = texts_in(bytes);
  if (texts.size() < 3 || texts[0].size() != 1) throw Refusal{"the step's nodes have different versions of Sea"};
  meeting.verdict = static_cast<Verdict>(texts[0][0]);
  meeting.reason = texts[1];
  meeting.self = static_cast<NodeId>(std::strtoul(texts[2].c_str(), nullptr, 10));
  std::vector<std::string> endpoints;
  for (size_t at = 3; at + 1 < texts.size(); at += 2)
    endpoints.push_back(texts[at]), meeting.hosts.push_back(texts[at + 1]);
  meeting.transport->number_nodes(meeting.self, std::move(endpoints));
}

void write_card(const std::string& place, const std::string& text) {
  const std::string draft = place + "/draft";
  Fd file{sys::open(AT_FDCWD, draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)};
  int error = file ? write_all(file.get(), text) : file.get();
  if (error == 0) error = sys::close(file.release());
  if (error == 0 && rename(draft.c_str(), (place + "/card").c_str()) != 0) error = -errno;
  if (error != 0) throw Refusal{IoError{-error, "write", draft}.message()};
}

void remove_place(const std::string& place) {
  std::error_code ignored;
  std::filesystem::remove_all(place, ignored);
}

void lead(const Introduction& own, Meeting& meeting) {
  const std::string secret = make_secret();
  meeting.transport = std::make_unique<Transport>(secret, own_address(), is_on("encryption"));
  std::string card;
  for (const std::string& text : {std::string{kCardVersion}, meeting.transport->endpoint(), secret,
                                  std::string{is_on("encryption") ? "on" : "off"}})
    add_text(card, text);
  write_card(own.place, card);
  std::vector<Report> reports{{"", meeting.transport->endpoint(), host_name(), own}};
  int64_t weight = own.weight;
  for (const Nanoseconds end = sys::now() + own.patience; weight < own.total_weight && sys::now() < end;) {
    if (const auto received = meeting.transport->receive(end - sys::now()))
      weight += reports.emplace_back(Report::decode(*received)).facts.weight;
  }
  // The step's next run of Sea must not find this card.
  remove_place(own.place);
  const auto [verdict, reason] = judge(reports, weight);
  std::string roster;
  for (const Report& report : reports) add_text(roster, report.endpoint), add_text(roster, report.host);
  for (size_t node = reports.size(); node-- > 0;) {
    std::string bytes;
    for (const std::string& text : {std::string(1, static_cast<char>(verdict)), reason, std::to_string(node)})
      add_text(bytes, text);
    bytes += roster;
    node == 0 ? accept_verdict(meeting, bytes) : meeting.transport->reply(reports[node].sender, bytes);
  }
}

std::vector<std::string> read_card(const Introduction& own) {
  const std::string path = own.place + "/card";
  const bool is_fuse = file_system_at(own.place).value_or(FileSystem{}).type.starts_with("fuse");
  for (Backoff backoff{kMillisecond, 200 * kMillisecond, own.patience};;) {
    struct stat status {};
    if (view::stat_on_base({AT_FDCWD, path.c_str()}, status, is_fuse ? view::Ask::anew_on_fuse : view::Ask::anew) ==
        0) {
      if (status.st_uid != geteuid() || (status.st_mode & 077) != 0)
        throw Refusal{printable(path) + " is not yours alone, so it cannot hold the job's secret"};
      std::vector<std::string> texts = texts_in(read_file(path).value_or(""));
      if (texts.size() == 4 && texts[0] == kCardVersion) return texts;
    }
    if (!backoff.wait()) break;
  }
  remove_place(own.place);
  throw Refusal{"no other node of this step has left its address in " + printable(own.place)};
}

void follow(const Introduction& own, Meeting& meeting) {
  const std::vector<std::string> card = read_card(own);
  const bool is_encrypted = card[3] != "off";
  if (!is_encrypted && is_on("encryption"))
    throw Refusal{
        "another node of this step has turned encryption off; give all the nodes the same `encryption` setting"};
  meeting.transport = std::make_unique<Transport>(card[2], own_address(), is_encrypted);
  const Report report{"", meeting.transport->endpoint(), host_name(), own};
  // The leader's own patience must run out first, or this node could miss a verdict that the others have.
  const auto verdict = meeting.transport->ask(card[1], report.encode(), own.patience + 2 * kSecond);
  if (!verdict) remove_place(own.place);
  if (!verdict)
    throw Refusal{"this node cannot reach another of its step at " + card[1] +
                  "; name a network that all share with SEA_INTERFACE"};
  accept_verdict(meeting, *verdict);
}

}  // namespace

Meeting meet(const Introduction& own) {
  Meeting meeting;
  bool leads = false;
  try {
    std::error_code ignored;
    std::filesystem::create_directories(std::filesystem::path{own.place}.parent_path(), ignored);
    const int made = sys::mkdir(AT_FDCWD, own.place.c_str(), 0700);
    if (made != 0 && made != -EEXIST)
      throw Refusal{IoError{-made, "make", own.place}.message() +
                    "; set XDG_STATE_HOME to a directory that all the nodes share"};
    leads = made == 0;
    leads ? lead(own, meeting) : follow(own, meeting);
    return meeting;
  } catch (const Refusal& refusal) {
    meeting = {.reason = refusal.what()};
  } catch (const zmq::error_t& error) {
    meeting = {.reason = "this node cannot use the network at " + printable(own_address()) + ": " + error.what() +
                         "; set SEA_INTERFACE to an interface that `ip address` lists"};
  }
  if (leads) remove_place(own.place);
  return meeting;
}

}  // namespace sea::peers
