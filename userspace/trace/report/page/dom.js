// Builds the page's elements. Names and commands come from the job, so they only ever become text nodes.

// In the order of category_of(). Each is also the name of a colour in the style sheet.
const CATEGORIES = ["input", "output", "intermediate", "temporary", "outside"];
const categoryLabel = (category) => (category === "outside" ? "outside --dir" : category);
const roleOf = (file) => categoryLabel(CATEGORIES[file.category]);

const TRAFFIC = ["read", "written", "calls", "time", "mappedToRead", "mappedToWrite"];
const totalOf = (items) =>
  Object.fromEntries(["files", ...TRAFFIC].map((key) => [key, sum(items, (each) => each[key])]));

const byId = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.max(low, Math.min(value, high));
const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function coloured(className, colour) {
  const made = element("span", className);
  made.style.background = `var(--${colour})`;
  return made;
}

// Shown while the timeline is zoomed.
const wholeJobLabel = () => element("span", "whole", "whole job");

const legendEntry = (colour, label) => element("span", "", coloured("swatch", colour), label);

// `tip` has a title and rows of a label and a value. Without one, the tooltip goes.
function showTooltip(tip, { clientX, clientY } = {}) {
  const box = byId("tooltip");
  box.hidden = !tip;
  if (!tip) return;
  const rows = tip.rows.flatMap(([label, value]) => [element("dt", "", label), element("dd", "", value)]);
  box.replaceChildren(element("strong", "", tip.title), element("dl", "", ...rows));
  box.style.left = box.style.top = "0";
  const gap = 14;
  const { offsetWidth: width, offsetHeight: height } = box;
  const below = clientY + gap + height < innerHeight;
  box.style.left = `${clamp(clientX + gap, 0, document.documentElement.clientWidth - width - 4)}px`;
  box.style.top = `${Math.max(0, below ? clientY + gap : clientY - gap - height)}px`;
}
