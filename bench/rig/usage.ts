// What a process has used, as the kernel counts it.
import { readdirSync, readFileSync } from "node:fs";

export interface Memory {
  readonly residentMib: number;
  /** Anonymous memory: the part that Pods on one node cannot share. */
  readonly privateMib: number;
  readonly peakMib: number;
}

function readField(path: string, name: string): number {
  const match = new RegExp(`^${name}:\\s+(\\d+)`, "m").exec(readFileSync(path, "utf8"));
  if (!match) throw new Error(`${path} has no ${name}`);
  return Number(match[1]);
}

export function memoryOf(pid: number): Memory {
  const mebibytes = (name: string): number => readField(`/proc/${pid}/status`, name) / 1024;
  return { residentMib: mebibytes("VmRSS"), privateMib: mebibytes("RssAnon"), peakMib: mebibytes("VmHWM") };
}

/** From the scheduler, since the totals in `stat` move in steps of 10 ms. Neither Node nor Go ends its threads. */
export function cpuMsOf(pid: number): number {
  const nanoseconds = readdirSync(`/proc/${pid}/task`).map((thread) =>
    parseInt(readFileSync(`/proc/${pid}/task/${thread}/schedstat`, "utf8")),
  );
  return nanoseconds.reduce((total, each) => total + each) / 1e6;
}

/** In whole pages. Sockets and memory-backed files do not count. */
export function diskBytesOf(pid: number): number {
  return readField(`/proc/${pid}/io`, "write_bytes");
}
