import { spawn, type ChildProcess } from "node:child_process";
import { closeSync, openSync, readdirSync, readFileSync } from "node:fs";

export interface Launch {
  /** The program and its arguments. */
  readonly command: readonly string[];
  readonly directory: string;
  readonly env: Readonly<Record<string, string | undefined>>;
  readonly logFile: string;
}

/** One run of a program, with its output appended to a file: Envoy cannot reopen a pipe of Node's for its access log. */
export class Child {
  /** Resolves to the exit code, or to the signal that ended it. */
  readonly exited: Promise<number | string>;
  private readonly process: ChildProcess;
  private readonly logFile: string;

  constructor({ command: [program = "", ...args], directory, env, logFile }: Launch) {
    const log = openSync(logFile, "a");
    this.logFile = logFile;
    this.process = spawn(program, args, { cwd: directory, env, stdio: ["ignore", log, log] });
    closeSync(log);
    this.exited = new Promise((resolve) => {
      this.process.once("exit", (code, signal) => resolve(code ?? signal ?? "unknown"));
      this.process.once("error", (error) => resolve(error.message));
    });
  }

  get pid(): number | undefined {
    return this.process.pid;
  }

  get running(): boolean {
    return this.pid !== undefined && this.process.exitCode === null && this.process.signalCode === null;
  }

  log(): string {
    return readFileSync(this.logFile, "utf8");
  }

  /** The ids and names of its direct children. */
  children(): { pid: number; name: string }[] {
    // The kernel lists a child under the thread that started it, which in a Go program may be any.
    const lists = threadsOf(this.pid).map((thread) => readProcessFile(`${this.pid}/task/${thread}/children`));
    const ids = lists.join(" ").split(" ").filter(Boolean);
    return ids.map((id) => ({ pid: Number(id), name: readProcessFile(`${id}/comm`).trim() }));
  }

  kill(signal: NodeJS.Signals = "SIGKILL"): Promise<number | string> {
    this.process.kill(signal);
    return this.exited;
  }
}

/** Empty once the process has gone. */
function readProcessFile(path: string): string {
  try {
    return readFileSync(`/proc/${path}`, "utf8");
  } catch {
    return "";
  }
}

/** Empty once the process has gone. */
function threadsOf(pid: number | undefined): string[] {
  try {
    return readdirSync(`/proc/${pid}/task`);
  } catch {
    return [];
  }
}

/** A zombie has closed its ports, so it counts as gone. */
export function isProcessAlive(pid: number): boolean {
  return /^State:\s+[^ZX\s]/m.test(readProcessFile(`${pid}/status`));
}
