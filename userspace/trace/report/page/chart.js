// A canvas that keeps up with its size, the screen's density and the colour scheme.
// A subclass gives draw(), and for its items: items(), in the order in which the keyboard takes them; itemAt(x, y);
// describe(item), which returns a tooltip; boxOf(item); and reveal(item), if one may be out of view.
const STEPS = {
  ArrowDown: 1, ArrowUp: -1, ArrowRight: 1, ArrowLeft: -1, PageDown: 10, PageUp: -10, Home: -Infinity, End: Infinity,
};

class Chart {
  constructor(id) {
    this.canvas = byId(id);
    this.pen = this.canvas.getContext("2d");
    new ResizeObserver(() => this.redraw()).observe(this.canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.redraw());
    const explain = (event) => {
      const item = this.itemAt(event.offsetX, event.offsetY);
      showTooltip(item && this.describe(item), event);
    };
    this.canvas.addEventListener("pointermove", (event) => (event.buttons ? showTooltip(null) : explain(event)));
    this.canvas.addEventListener("pointerup", explain);
    this.canvas.addEventListener("pointerleave", (event) => event.pointerType === "touch" || showTooltip(null));
    this.canvas.addEventListener("blur", () => this.select(undefined));
    this.canvas.addEventListener("keydown", (event) => {
      if (!event.ctrlKey && !event.metaKey && !event.altKey && this.press(event.key)) event.preventDefault();
    });
    addEventListener("scroll", () => this.selected && this.select(this.selected));
  }

  // Says whether the key means anything here.
  press(key) {
    if (key === "Escape") this.select(undefined);
    if (!Object.hasOwn(STEPS, key)) return false;
    const items = this.items();
    this.select(items[clamp(items.indexOf(this.selected) + STEPS[key], 0, items.length - 1)]);
    return true;
  }

  select(item) {
    if (!item && !this.selected) return;
    this.selected = item;
    if (item) this.reveal?.(item);
    this.redraw();
    if (!this.selected) return showTooltip(null);
    const box = this.boxOf(item);
    const { left, top } = this.canvas.getBoundingClientRect();
    showTooltip(this.describe(item), { clientX: left + box.x, clientY: top + box.y + Math.min(box.height, 20) });
  }

  redraw() {
    this.width = this.canvas.clientWidth;
    this.height = this.canvas.clientHeight;
    this.canvas.width = Math.round(this.width * devicePixelRatio);
    this.canvas.height = Math.round(this.height * devicePixelRatio);
    this.styles = new Map();
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    this.pen.font = `11px ${this.style("sans")}`;
    this.pen.textBaseline = "middle";
    this.draw();
    if (!this.selected) return;
    const { x, y, width, height } = this.boxOf(this.selected);
    this.pen.strokeStyle = this.style("text");
    this.pen.lineWidth = 2;
    this.pen.strokeRect(x, y, width, height);
  }

  style(name) {
    if (!this.styles.has(name)) this.styles.set(name, getComputedStyle(this.canvas).getPropertyValue(`--${name}`));
    return this.styles.get(name);
  }

  box(colour, x, y, width, height) {
    this.pen.fillStyle = this.style(colour);
    this.pen.fillRect(x, y, width, height);
  }

  // Shortens the text to fit `room`, and leaves it out if too little of it would be left. `mark` is the part that tells
  // it from its neighbours, which is kept.
  label(text, x, y, { room = Infinity, colour = "text", align = "left", mark } = {}) {
    if (room < 20) return;
    text = shorten(text, mark, room / 4, (candidate) => this.pen.measureText(candidate).width <= room);
    if (!text) return;
    this.pen.fillStyle = this.style(colour);
    this.pen.textAlign = align;
    this.pen.fillText(text, x, y);
  }

  sayEmpty(text) {
    this.label(text, this.width / 2, this.height / 2, { room: this.width, colour: "muted", align: "center" });
  }
}
