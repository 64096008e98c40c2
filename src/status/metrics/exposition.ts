// Keeps a merged scrape in Prometheus's text format, whatever its sources send and wherever they stop.
import { isUtf8 } from "node:buffer";

const NEWLINE = 0x0a;
const LONGEST_LINE_BYTES = 1024 * 1024;
/** Bounds the memory that goes into noticing two apps that describe the same metric. */
const MOST_DESCRIPTIONS = 20_000;

const NAME = String.raw`[a-zA-Z_:][\w:]*`;
const ESCAPE = String.raw`\\[\\"n]`;
const LABEL = String.raw`[a-zA-Z_]\w*[ \t]*=[ \t]*"[^"\\\n]*(?:${ESCAPE}[^"\\\n]*)*"[ \t]*`;
const SERIES = String.raw`${NAME}(?:[ \t]*\{[ \t]*(?:${LABEL}(?:,[ \t]*${LABEL})*(?:,[ \t]*)?)?\}[ \t]*|[ \t]+)`;
const NUMBER = String.raw`(?:[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?|[+-]?[iI][nN][fF](?:inity)?|[nN][aA][nN])`;
const SAMPLE = String.raw`${SERIES}${NUMBER}(?:[ \t]+-?\d+)?[ \t]*`;
const TYPE = String.raw`#[ \t]*TYPE[ \t]+${NAME}[ \t]+(?:counter|gauge|histogram|summary|untyped)`;
const HELP = String.raw`#[ \t]*HELP[ \t]+${NAME}(?:[ \t][^\\\n]*(?:${ESCAPE}[^\\\n]*)*)?`;
const OTHER_COMMENT = String.raw`#(?![ \t]*(?:TYPE|HELP)[ \t]| EOF$).*`;
const LINE = `(?:${SAMPLE}|${TYPE}|${HELP}|${OTHER_COMMENT}|)`;

const VALID_LINE = new RegExp(`^${LINE}$`);
/** One pass over a whole chunk, so that the usual, valid line never becomes a string of its own. */
const INVALID_LINES = new RegExp(String.raw`^(?!${LINE}\n).*\n`, "gm");
const DESCRIPTION_LINES = /^# (HELP|TYPE) (\S+).*\n/gm;
const OPEN_METRICS_SAMPLE = new RegExp(String.raw`^(${SERIES}${NUMBER})(?: (${NUMBER}))?(?: # \{.*)?$`);

/** Passes on whole lines only, so that a source which dies in the middle of one leaves nothing broken behind. */
export class WholeLines {
  private unfinished: Buffer = Buffer.alloc(0);

  /** Throws if a line is too long to be a metric. */
  take(chunk: Buffer): Buffer {
    const bytes = this.unfinished.length > 0 ? Buffer.concat([this.unfinished, chunk]) : chunk;
    const end = bytes.lastIndexOf(NEWLINE) + 1;
    this.unfinished = bytes.subarray(end);
    if (this.unfinished.length > LONGEST_LINE_BYTES) throw new Error("it sent a line of more than 1 MiB");
    return bytes.subarray(0, end);
  }

  /** What came after the last newline. */
  rest(): Buffer {
    return this.unfinished;
  }
}

function textTypeOf(openMetricsType: string): string {
  if (["counter", "gauge", "histogram", "summary"].includes(openMetricsType)) return openMetricsType;
  return ["info", "stateset"].includes(openMetricsType) ? "gauge" : "untyped";
}

/** Rewrites OpenMetrics, which some apps send whatever they are asked for. Exemplars have no place in the text format. */
class OpenMetricsToText {
  private family = "";
  private suffix = "";
  private help: string | undefined;
  private type: string | undefined;

  convert(line: string): string {
    const [, keyword, family = "", rest = ""] = /^# (HELP|TYPE|UNIT) (\S+) ?(.*)$/.exec(line) ?? [];
    if (keyword) return this.describe(keyword, family, rest);
    const [, sample, seconds] = OPEN_METRICS_SAMPLE.exec(line) ?? [];
    if (!sample) return `${line}\n`;
    // These would fall between the samples of a family that does not know them.
    if (line.startsWith(`${this.family}_created`)) return "";
    const timestamp = seconds === undefined ? "" : ` ${Math.round(Number(seconds) * 1000)}`;
    return `${this.takeDescription()}${sample}${timestamp}\n`;
  }

  private describe(keyword: string, family: string, rest: string): string {
    if (family !== this.family) [this.family, this.suffix, this.help, this.type] = [family, "", undefined, undefined];
    if (keyword === "HELP") this.help = rest.replace(/\\./g, (escape) => (escape === '\\"' ? '"' : escape));
    if (keyword === "TYPE") {
      // The text format names a family after its samples, suffix and all.
      if (rest === "counter" && !family.endsWith("_total")) this.suffix = "_total";
      if (rest === "info" && !family.endsWith("_info")) this.suffix = "_info";
      this.type = textTypeOf(rest);
    }
    return "";
  }

  /** Held back until the first sample, since the type decides the name and may come after the help. */
  private takeDescription(): string {
    const name = this.family + this.suffix;
    const help = this.help === undefined ? "" : `# HELP ${name} ${this.help}\n`;
    const type = this.type === undefined ? "" : `# TYPE ${name} ${this.type}\n`;
    this.help = this.type = undefined;
    return help + type;
  }
}

/** Makes one app's lines safe to merge. A line that Prometheus cannot parse would cost it the whole scrape. */
export class AppLines {
  /** How many lines were left out for being no metrics at all. */
  invalidLines = 0;
  private readonly converter: OpenMetricsToText | undefined;
  private readonly described: Set<string> | undefined;

  /** `described` is shared by the apps of one scrape, if there are several. */
  constructor(isOpenMetrics: boolean, described?: Set<string>) {
    this.converter = isOpenMetrics ? new OpenMetricsToText() : undefined;
    this.described = described;
  }

  /** Takes and gives whole lines. Latin-1 keeps every byte as it is. */
  clean(received: Buffer): Buffer {
    // Prometheus refuses a scrape with bytes that are not UTF-8, so decoding puts U+FFFD in their place.
    const lines = isUtf8(received) ? received : Buffer.from(received.toString());
    const original = lines.toString("latin1");
    const { converter } = this;
    let text = original.includes("\r") ? original.replaceAll("\r\n", "\n").replaceAll("\r", " ") : original;
    if (converter) text = text.replace(/(.*)\n/g, (_whole, line: string) => converter.convert(line));
    text = text.replace(INVALID_LINES, (line) => this.repair(line));
    if (this.described)
      text = text.replace(DESCRIPTION_LINES, (line, keyword, name) => this.once(line, `${keyword} ${name}`));
    return text === original ? lines : Buffer.from(text, "latin1");
  }

  private repair(line: string): string {
    // Trimmed as UTF-8, which drops a byte order mark too. As Latin-1, the last byte of "à" would pass for a space.
    const trimmed = Buffer.from(Buffer.from(line, "latin1").toString().trim()).toString("latin1");
    if (trimmed === "# EOF") return "";
    // Lenient parsers read a backslash that starts no escape as itself. Doubled, it means that to all of them.
    const escaped = trimmed.replace(/\\[\\"n]?/g, (escape) => (escape === "\\" ? "\\\\" : escape));
    if (VALID_LINE.test(escaped)) return `${escaped}\n`;
    this.invalidLines++;
    return "";
  }

  private once(line: string, key: string): string {
    if (this.described?.has(key)) return "";
    // A copy, since a slice of the text would keep its whole chunk alive.
    if (this.described && this.described.size < MOST_DESCRIPTIONS) this.described.add(Buffer.from(key).toString());
    return line;
  }
}
