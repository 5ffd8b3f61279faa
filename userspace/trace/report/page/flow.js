// Programs in a column, with arcs for the bytes that went between them. Unlike layers, arcs can show cycles.
const NODE_HEIGHT = 22;
const WIDEST_ARC = 9;

class FlowChart extends Chart {
  constructor(job) {
    super("flow");
    const names = ["Files from before", ...job.flowPrograms.map((program) => job.programs[program]),
                   counted(job.otherFlowPrograms, "other program"), "Files left behind"];
    const nodes = names.map((name) => ({ name, read: 0, written: 0 }));
    nodes[0].colour = "input";
    nodes.at(-1).colour = "output";
    this.links = job.flows.map((flow) => ({ ...flow, from: nodes[flow.from], to: nodes[flow.to] }));
    this.links.sort((a, b) => b.bytes - a.bytes);
    for (const { from, to, bytes } of this.links) {
      from.written += bytes;
      to.read += bytes;
    }
    this.nodes = nodes.filter((node) => node.read + node.written > 0);
    const summary = this.links.slice(0, 10)
      .map(({ from, to, bytes }) => `${from.name} to ${to.name}: ${formatSize(bytes)}`);
    this.canvas.setAttribute("aria-label", ["Largest flows of files", ...summary].join(". "));
    this.canvas.addEventListener("pointerleave", () => this.highlight(undefined));
  }

  highlight(chosen) {
    if (chosen === this.chosen) return;
    this.chosen = chosen;
    this.redraw();
  }

  draw() {
    if (this.links.length === 0) return this.sayEmpty("No bytes went through files in the traced directories.");
    const pitch = Math.min((this.height - NODE_HEIGHT) / Math.max(this.nodes.length - 1, 1), 64);
    this.nodes.forEach((node, index) => (node.y = NODE_HEIGHT / 2 + index * pitch));
    const leadsBack = this.links.some(({ from, to }) => to.y <= from.y);
    const nodeWidth = Math.min(230, this.width * 0.48);
    this.left = leadsBack ? (this.width - nodeWidth) * 0.3 : 0;
    this.right = this.left + nodeWidth;
    for (const link of this.links) this.drawLink(link);
    this.pen.globalAlpha = 1;
    for (const node of this.nodes) {
      this.box(node.colour ?? "idle", this.left, node.y - NODE_HEIGHT / 2, nodeWidth, NODE_HEIGHT);
      const colour = node.colour ? "on-role" : "text";
      this.label(node.name, this.left + 7, node.y + 0.5, { room: nodeWidth - 66, colour });
      const amount = formatSize(Math.max(node.read, node.written));
      this.label(amount, this.right - 6, node.y + 0.5, { colour: node.colour ? colour : "muted", align: "right" });
    }
  }

  // An arc starts and ends a little off the middle of its nodes, so that it hides no arrowhead.
  drawLink(link) {
    const { pen, chosen } = this;
    const { from, to } = link;
    const side = to.y > from.y ? 1 : -1;
    const [edge, room] = side > 0 ? [this.right, this.width - this.right] : [this.left, this.left];
    const [startY, endY] = [from.y + 5 * side, to.y - 5 * side];
    const head = edge + 8 * side;
    const reach = 12 + Math.max(room - 26, 0) * (Math.abs(to.y - from.y) / this.height) ** 0.7;
    link.width = 1 + (WIDEST_ARC - 1) * (link.bytes / this.links[0].bytes);
    link.path = new Path2D();
    link.path.moveTo(edge, startY);
    link.path.lineTo(head, startY);
    link.path.bezierCurveTo(head + (side * reach * 4) / 3, startY, head + (side * reach * 4) / 3, endY, head, endY);
    pen.globalAlpha = !chosen ? 0.7 : [link, from, to].includes(chosen) ? 1 : 0.12;
    pen.strokeStyle = pen.fillStyle = this.style(from.colour ?? to.colour ?? "muted");
    pen.lineWidth = link.width;
    pen.stroke(link.path);
    pen.beginPath();
    pen.moveTo(edge, endY);
    pen.lineTo(head, endY - link.width / 2 - 3);
    pen.lineTo(head, endY + link.width / 2 + 3);
    pen.fill();
  }

  describe(x, y) {
    const inColumn = x >= this.left && x <= this.right;
    const node = inColumn && this.nodes.find((each) => Math.abs(each.y - y) <= NODE_HEIGHT / 2);
    const link = this.links.findLast((each) => {
      this.pen.lineWidth = each.width + 4;
      return this.pen.isPointInStroke(each.path, x * devicePixelRatio, y * devicePixelRatio);
    });
    this.highlight(node || link);
    if (node) return { title: node.name, rows: [["In", formatSize(node.read)], ["Out", formatSize(node.written)]] };
    return link && {
      title: `${link.from.name} → ${link.to.name}`,
      rows: [["Bytes", formatSize(link.bytes)], ["Files", formatCount(link.files)]],
    };
  }
}
