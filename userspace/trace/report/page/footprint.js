// The room that the job's files take, over the same stretch of time as the timeline.
class FootprintChart extends TimeChart {
  constructor(job, period) {
    super("footprint", period);
    this.points = job.footprint;
    this.peak = job.peakFootprint;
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
    this.label(`peak ${formatSize(this.peak)}`, 5, top - 7, { colour: "muted" });
  }

  describe(x) {
    const time = this.timeAt(x);
    const point = this.points.findLast((each) => each.time <= time);
    return point && { title: formatSize(point.bytes), rows: [["At", formatMoment(time, this.period.length / 1000)]] };
  }
}
