import type { Cancel, Clock } from "../base/clock.ts";
import { describeError } from "../base/errors.ts";
import type { Logger } from "../base/log.ts";
import { watchFiles } from "../base/watch.ts";
import { hasContent } from "../pki/files.ts";
import type { FileMetrics } from "./metrics.ts";

export interface FileTools {
  readonly clock: Clock;
  readonly log: Logger;
  readonly metrics: FileMetrics;
  readonly settleMs: number;
}

export interface FileSource<Value> {
  readonly paths: readonly string[];
  /** Throws if the files cannot be used. */
  readonly read: () => Value;
  /** It is no fault if they are not there. */
  readonly optional?: boolean;
}

export function watchWith(tools: FileTools, paths: readonly string[], onChange: () => void): Cancel {
  const { clock, settleMs, metrics } = tools;
  return watchFiles(paths, onChange, { clock, settleMs, onWatchError: () => metrics.watchFailed() });
}

/** The last good reading of some files. Half of an update, a bad one or a deletion leaves it in place. */
export class FollowedFiles<Value> {
  value: Value | undefined;
  /** Why the files cannot be used as they are now. */
  problem: string | undefined;
  readonly stop: Cancel;

  private readonly source: FileSource<Value>;
  private readonly tools: FileTools;

  constructor(source: FileSource<Value>, onChange: () => void, tools: FileTools) {
    this.source = source;
    this.tools = tools;
    this.stop = watchWith(tools, source.paths, () => {
      if (!this.refresh()) return;
      tools.log.info(`${source.paths.join(" and ")} changed`);
      onChange();
    });
    this.refresh();
  }

  /** Whether the operator means these files to be used, even if they cannot be. */
  get inForce(): boolean {
    return this.value !== undefined || this.problem !== undefined;
  }

  private refresh(): boolean {
    const { paths, read, optional } = this.source;
    if (optional && this.value === undefined && !paths.every(hasContent)) {
      this.problem = undefined;
      return false;
    }
    try {
      const before = JSON.stringify(this.value);
      this.value = read();
      this.problem = undefined;
      return JSON.stringify(this.value) !== before;
    } catch (error) {
      const problem = describeError(error);
      const consequence = this.value === undefined ? "waiting for usable files" : "keeping the earlier contents";
      if (problem !== this.problem) this.tools.log.warn(`${consequence}: ${problem}`);
      this.problem = problem;
      this.tools.metrics.readFailed();
      return false;
    }
  }
}
