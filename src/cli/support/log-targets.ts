// Where log lines go. A log that cannot be written costs lines, and never traffic.
import { constants, fstatSync, openSync, writeSync } from "node:fs";
import { Socket } from "node:net";
import type { Writable } from "node:stream";
import { AgentError, describeError } from "../../base/errors.ts";

type Write = (line: string) => void;

/** Told how many lines were dropped, once the reader has caught up. */
type OnLoss = (lines: number) => void;

const DESCRIPTORS = { stdout: 1, stderr: 2 };
const MOST_UNREAD_BYTES = 2 ** 20;

/**
 * Starting Envoy makes the descriptors that it inherits blocking, for the agent too. A container runtime that stopped
 * reading would then freeze DNS, probes and xDS at the next log line, so the agent opens the pipe anew for itself.
 */
function reopenPipe(descriptor: number): Writable | undefined {
  try {
    if (!fstatSync(descriptor).isFIFO()) return undefined;
    const fd = openSync(`/proc/self/fd/${descriptor}`, constants.O_WRONLY | constants.O_NONBLOCK);
    return new Socket({ fd, readable: false });
  } catch {
    // The pipe is another user's, or has no reader left.
    return undefined;
  }
}

export function writeToStream(stream: Writable, onLoss: OnLoss): Write {
  let dropped = 0;
  stream.on("error", () => undefined);
  stream.on("drain", () => {
    const lines = dropped;
    dropped = 0;
    if (lines > 0) onLoss(lines);
  });
  return (line) => {
    if (stream.writableLength < MOST_UNREAD_BYTES) stream.write(line);
    else dropped++;
  };
}

function writeToFile(path: string): Write {
  let descriptor: number;
  try {
    descriptor = openSync(path, "a");
  } catch (cause) {
    throw new AgentError("LOG_TARGET_UNUSABLE", `cannot open the log ${path}: ${describeError(cause)}`, {
      remedy: "Point --log_target at a file that the agent's user can write, or at stdout.",
      cause,
    });
  }
  return (line) => {
    try {
      writeSync(descriptor, line);
    } catch {
      // The disk is full, and there is nowhere left to report it.
    }
  };
}

/** `target` is `stdout`, `stderr` or a path. */
export function openLogTarget(target: string, onLoss: OnLoss): Write {
  if (target !== "stdout" && target !== "stderr") return writeToFile(target);
  return writeToStream(reopenPipe(DESCRIPTORS[target]) ?? process[target], onLoss);
}
