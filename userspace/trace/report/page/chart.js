// A canvas that keeps up with its size, the screen's density and the colour scheme.
// A subclass gives draw(), and describe(x, y), which returns the tooltip for a point.
class Chart {
  constructor(id) {
    this.canvas = byId(id);
    this.pen = this.canvas.getContext("2d");
    new ResizeObserver(() => this.redraw()).observe(this.canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.redraw());
    const explain = (event) => showTooltip(this.describe(event.offsetX, event.offsetY), event);
    this.canvas.addEventListener("pointermove", (event) => (event.buttons ? showTooltip(null) : explain(event)));
    this.canvas.addEventListener("pointerup", explain);
    this.canvas.addEventListener("pointerleave", (event) => event.pointerType === "touch" || showTooltip(null));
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
  }

  style(name) {
    if (!this.styles.has(name)) this.styles.set(name, getComputedStyle(this.canvas).getPropertyValue(`--${name}`));
    return this.styles.get(name);
  }

  box(colour, x, y, width, height) {
    this.pen.fillStyle = this.style(colour);
    this.pen.fillRect(x, y, width, height);
  }

  // Shortens the text to fit `room`, and leaves it out if too little of it would be left.
  label(text, x, y, { room = Infinity, colour = "text", align = "left" } = {}) {
    if (room < 20) return;
    const fits = (candidate) => this.pen.measureText(candidate).width <= room;
    if (!fits(text)) {
      const characters = [...text].slice(0, room / 4);
      while (characters.length > 0 && !fits(characters.join("") + "…")) characters.pop();
      if (characters.length < 3) return;
      text = characters.join("") + "…";
    }
    this.pen.fillStyle = this.style(colour);
    this.pen.textAlign = align;
    this.pen.fillText(text, x, y);
  }

  sayEmpty(text) {
    this.label(text, this.width / 2, this.height / 2, { room: this.width, colour: "muted", align: "center" });
  }
}
