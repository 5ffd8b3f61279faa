// The stretch of the job that the timeline and the footprint both show, and the ways to move it.
const NARROWEST_WINDOW = 1e4;

class TimeWindow {
  constructor(duration) {
    this.duration = Math.max(duration, NARROWEST_WINDOW);
    this.charts = [];
    this.show(0, this.duration);
    byId("zoom-in").addEventListener("click", () => this.zoom(2));
    byId("zoom-out").addEventListener("click", () => this.zoom(1 / 2));
    byId("zoom-all").addEventListener("click", () => this.show(0, this.duration));
  }

  show(start, length) {
    this.length = clamp(length, NARROWEST_WINDOW, this.duration);
    this.start = clamp(start, 0, this.duration - this.length);
    for (const chart of this.charts) chart.redraw();
    const isZoomed = this.length < this.duration;
    const moment = (time) => formatMoment(time, this.length / 100);
    byId("period").textContent = isZoomed ? `${moment(this.start)} to ${moment(this.start + this.length)}` : "";
    // The other panels cannot follow, since a trace has only sums for each file and process.
    for (const label of document.querySelectorAll(".whole")) label.hidden = !isZoomed;
  }

  // `pivot`, a fraction of the width, stays where it is.
  zoom(factor, pivot = 0.5) {
    const length = clamp(this.length / factor, NARROWEST_WINDOW, this.duration);
    this.show(this.start + (this.length - length) * pivot, length);
  }

  pan(fraction) {
    this.show(this.start + this.length * fraction, this.length);
  }
}

const AXIS_HEIGHT = 18;

class TimeChart extends Chart {
  constructor(id, period) {
    super(id);
    this.period = period;
    period.charts.push(this);
    this.followPointer();
  }

  press(key) {
    const { period } = this;
    const action = {
      "+": () => period.zoom(2),
      "=": () => period.zoom(2),
      "-": () => period.zoom(1 / 2),
      ArrowLeft: () => period.pan(-0.2),
      ArrowRight: () => period.pan(0.2),
    }[key];
    if (!action) return super.press(key);
    this.select(undefined);
    action();
    return true;
  }

  followPointer() {
    const { canvas, period } = this;
    let held = null;
    canvas.addEventListener("pointerdown", (event) => {
      held = event;
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener("lostpointercapture", () => (held = null));
    canvas.addEventListener("pointermove", (event) => {
      if (held?.pointerId !== event.pointerId) return;
      this.scroll(held.clientY - event.clientY);
      period.pan((held.clientX - event.clientX) / this.width);
      held = event;
    });
    canvas.addEventListener("dblclick", (event) => period.zoom(3, event.offsetX / this.width));
    // A pinch on a touchpad comes as a wheel with Ctrl.
    canvas.addEventListener("wheel", (event) => {
      if (event.ctrlKey || event.metaKey) {
        period.zoom(Math.exp(-clamp(event.deltaY, -40, 40) / 100), event.offsetX / this.width);
      } else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
        period.pan(event.deltaX / this.width);
      } else if (!this.scroll(event.deltaY)) {
        return;
      }
      event.preventDefault();
    }, { passive: false });
  }

  // Moves up or down by some pixels, and says whether it could.
  scroll() {
    return false;
  }

  xOf(time) {
    return ((time - this.period.start) / this.period.length) * this.width;
  }

  timeAt(x) {
    return this.period.start + (x / this.width) * this.period.length;
  }

  // Draws the grid and its labels, and keeps later drawing above them.
  drawAxis() {
    const { start, length } = this.period;
    const least = (length * 100) / Math.max(this.width, 100);
    const power = 10 ** Math.floor(Math.log10(least));
    const clockSteps = least > 10 * SECOND ? [15, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 21600, 43200] : [];
    const step = [...clockSteps.map((seconds) => seconds * SECOND), power, 2 * power, 5 * power, 10 * power]
      .find((candidate) => candidate >= least);
    const bottom = this.height - AXIS_HEIGHT;
    for (let tick = 0; tick <= length / step; ++tick) {
      const time = (Math.ceil(start / step) + tick) * step;
      const x = Math.round(this.xOf(time));
      this.box("line", x, 0, 1, this.height - 3);
      if (x < this.width - 56) this.label(formatMoment(time, step), x + 4, bottom + 10, { colour: "muted" });
    }
    this.pen.beginPath();
    this.pen.rect(0, 0, this.width, bottom);
    this.pen.clip();
  }
}
