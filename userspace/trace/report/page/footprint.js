// The room that the job's files take, over the same stretch of time as the timeline.
class FootprintChart extends TimeChart {
  constructor(job, period) {
    super("footprint", period);
    this.points = job.footprint;
    this.peak = job.peakFootprint;
    this.peakMapped = job.peakMapped;
  }

  draw() {
    if (this.peak === 0) return this.sayEmpty("The job wrote nothing in the traced directories.");
    this.drawAxis();
    const [top, bottom] = [18, this.height - AXIS_HEIGHT - 1];
    const outline = new Path2D();
    let y = bottom;
    outline.moveTo(-2, y);
    for (const point of this.points) {
      const x = clamp(this.xOf(point.time), -2, this.width + 2);
      outline.lineTo(x, y);
      y = bottom - (point.bytes / this.peak) * (bottom - top);
      outline.lineTo(x, y);
    }
    outline.lineTo(this.width + 2, y);
    outline.lineTo(this.width + 2, bottom);
    this.box("line", 0, top, this.width, 1);
    this.pen.fillStyle = this.pen.strokeStyle = this.style("accent");
    this.pen.lineWidth = 1.5;
    this.pen.lineJoin = "round";
    this.pen.stroke(outline);
    this.pen.globalAlpha = 0.15;
    this.pen.fill(outline);
    this.pen.globalAlpha = 1;
    this.label(`peak of the whole job ${formatBound(this.peak, this.peakMapped)}`, 5, top - 7, { colour: "muted" });
  }

  items() {
    const { start, length } = this.period;
    const first = Math.max(this.points.findLastIndex((each) => each.time <= start), 0);
    return this.points.slice(first).filter((each) => each.time <= start + length);
  }

  itemAt(x) {
    const time = this.timeAt(x);
    const point = this.points.findLast((each) => each.time <= time);
    return point && { ...point, time };
  }

  boxOf({ time }) {
    return { x: clamp(this.xOf(time), 1, this.width - 1), y: 0, width: 0, height: this.height };
  }

  describe({ time, bytes }) {
    const title = formatBound(bytes, (bytes * this.peakMapped) / this.peak);
    return { title, rows: [["At", formatMoment(time, this.period.length / 1000)]] };
  }
}
