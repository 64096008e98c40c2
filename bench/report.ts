import { cpus, totalmem } from "node:os";
import type { Figures } from "./part.ts";
import { median } from "./statistics.ts";

/** Every round's figures, for one part at one size. */
export interface Results {
  readonly services: number;
  readonly holdfast: Figures[];
  readonly peer: Figures[];
}

const LABEL_WIDTH = 52;
const SUMMARY_WIDTH = 28;
const RATIO_WIDTH = 9;

export function describeMachine(): string {
  const gibibytes = Math.round(totalmem() / 2 ** 30);
  return `${cpus().length} x ${cpus()[0]?.model ?? "unknown CPU"}, ${gibibytes} GiB, Node ${process.version}`;
}

function formatNumber(value: number): string {
  const size = Math.abs(value);
  const decimals = size >= 100 ? 0 : size >= 10 ? 1 : 2;
  return value.toLocaleString("en-US", { maximumFractionDigits: decimals });
}

function samplesOf(rounds: readonly Figures[], label: string): number[] {
  return rounds.flatMap((figures) => figures[label] ?? []);
}

/** The median, then the least and the most. */
function formatSummary(samples: readonly number[]): string {
  if (samples.length === 0) return "";
  const spread = `(${formatNumber(Math.min(...samples))} to ${formatNumber(Math.max(...samples))})`;
  return samples.length === 1 ? formatNumber(median(samples)) : `${formatNumber(median(samples))} ${spread}`;
}

function formatRatio(samples: readonly number[], base: readonly number[]): string {
  return median(base) > 0 ? (median(samples) / median(base)).toFixed(2) : "";
}

/** `ratio` is ours over the peer's. `growth` is ours over our own in the `smaller` mesh. */
export function formatResults(name: string, results: Results, smaller: Results | undefined): string {
  const hasPeer = results.peer.length > 0;
  const row = (label: string, ours: string, theirs: string, ratio: string, growth: string): string => {
    const comparison = hasPeer ? theirs.padStart(SUMMARY_WIDTH) + ratio.padStart(RATIO_WIDTH) : "";
    return `${label.padEnd(LABEL_WIDTH)}${ours.padStart(SUMMARY_WIDTH)}${comparison}  ${growth}`.trimEnd();
  };
  const title = `${name}: ${formatNumber(results.services)} services, median of ${results.holdfast.length}`;
  const growthTitle = smaller ? `growth (config ${formatNumber(results.services / smaller.services)}x)` : "";
  const rows = Object.keys(results.holdfast[0] ?? {}).map((label) => {
    const [ours, theirs] = [samplesOf(results.holdfast, label), samplesOf(results.peer, label)];
    const growth = formatRatio(ours, samplesOf(smaller?.holdfast ?? [], label));
    return row(`  ${label}`, formatSummary(ours), formatSummary(theirs), formatRatio(ours, theirs), growth);
  });
  return [row(title, "holdfast", "pilot-agent", "ratio", growthTitle), ...rows].join("\n");
}
