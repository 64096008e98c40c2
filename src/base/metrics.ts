// The package's index would also load a Pushgateway client, cluster support and OpenTelemetry into every Pod.
import Counter from "prom-client/lib/counter.js";
import Gauge from "prom-client/lib/gauge.js";
import Histogram from "prom-client/lib/histogram.js";
import Registry from "prom-client/lib/registry.js";

export type Labels = Readonly<Record<string, string>>;

export interface MetricDeclaration {
  /** In full: `istio_agent_...` for Istio's metrics and `holdfast_...` for ours. */
  readonly name: string;
  readonly help: string;
  readonly labelNames?: readonly string[];
}

export interface Sample {
  readonly labels?: Labels;
  readonly value: number;
}

/** Called at each scrape. `undefined` leaves the series out. */
export type ReadSamples = () => number | readonly Sample[] | undefined;

function toSamples(reading: ReturnType<ReadSamples>): readonly Sample[] {
  return typeof reading === "number" ? [{ value: reading }] : (reading ?? []);
}

/** The agent's own metrics. Each name may be declared once. */
export class Metrics {
  private readonly registry = new Registry();

  /** Returns the function that counts. Adding 0 makes a labelled series visible before its first event. */
  counter(declaration: MetricDeclaration): (labels?: Labels, amount?: number) => void {
    const counter = new Counter({ ...declaration, registers: [this.registry] });
    return (labels = {}, amount = 1) => counter.inc(labels, amount);
  }

  /** Returns the function that records one observation. */
  histogram(declaration: MetricDeclaration, buckets: number[]): (value: number) => void {
    const histogram = new Histogram({ ...declaration, buckets, registers: [this.registry] });
    return (value) => histogram.observe(value);
  }

  gauge(declaration: MetricDeclaration, read: ReadSamples): void {
    const gauge: Gauge = new Gauge({
      ...declaration,
      registers: [this.registry],
      collect: () => {
        gauge.reset();
        // Without labels, a reset leaves a series at 0.
        gauge.remove({});
        for (const { labels = {}, value } of toSamples(read())) gauge.set(labels, value);
      },
    });
  }

  /** A counter whose total its owner keeps in a plain number, for hot paths. */
  counterFrom(declaration: MetricDeclaration, read: ReadSamples): void {
    const counter: Counter = new Counter({
      ...declaration,
      registers: [this.registry],
      collect: () => {
        counter.reset();
        for (const { labels = {}, value } of toSamples(read())) counter.inc(labels, value);
      },
    });
  }

  /** In Prometheus's text format. */
  render(): Promise<string> {
    return this.registry.metrics();
  }
}
