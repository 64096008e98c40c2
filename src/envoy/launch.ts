import { execFile, spawn } from "node:child_process";
import { connect } from "node:net";
import { formatHostPort, type HostPort } from "../base/address.ts";
import { sleep, type Clock } from "../base/clock.ts";
import { AgentError, describeError, errorCode } from "../base/errors.ts";
import type { EnvoyConfig } from "../config/areas/envoy.ts";
import type { Exit } from "./supervision.ts";

const VALIDATION_TIMEOUT_MS = 20_000;
/** The Envoy of an agent that was killed a moment ago may still be going. */
const PORT_RELEASE_WAIT_MS = 2000;
const PORT_RETRY_MS = 50;
const LONGEST_REASON = 1500;

export interface EnvoyProcess {
  /** `undefined` if it could not be started, which `exit` then reports. */
  readonly pid: number | undefined;
  readonly exit: Promise<Exit & { readonly spawnError?: unknown }>;
  kill(): void;
}

function processOptions({ variables, userId }: EnvoyConfig): { env: NodeJS.ProcessEnv; uid?: number; gid?: number } {
  return { env: variables, uid: userId, gid: userId };
}

/** For the log. The override is left out, since it may hold credentials. */
export function describeCommand({ binaryPath, flags }: EnvoyConfig, bootstrapPath: string): string {
  const shown = flags.map((flag, index) => (flags[index - 1] === "--config-yaml" ? "<override>" : flag));
  return [binaryPath, "-c", bootstrapPath, ...shown].join(" ");
}

function describeExit(code: number | null, signal: NodeJS.Signals | null): string {
  if (signal === null) return `exited with code ${code}`;
  return `was killed by ${signal}${signal === "SIGKILL" ? ", perhaps for lack of memory" : ""}`;
}

export function launchEnvoy(config: EnvoyConfig, bootstrapPath: string): EnvoyProcess {
  const notStarted = (spawnError: unknown): Awaited<EnvoyProcess["exit"]> => {
    return { code: 127, description: `could not be started: ${describeError(spawnError)}`, spawnError };
  };
  try {
    // Envoy reopens /dev/stdout and /dev/stderr for access logs, which fails on the sockets that Node uses as pipes.
    const child = spawn(config.binaryPath, ["-c", bootstrapPath, ...config.flags], {
      ...processOptions(config),
      stdio: ["ignore", "inherit", "inherit"],
    });
    const exit: EnvoyProcess["exit"] = new Promise((resolve) => {
      child.once("exit", (code, signal) => resolve({ code, description: describeExit(code, signal) }));
      child.on("error", (error) => resolve(notStarted(error)));
    });
    return { pid: child.pid, exit, kill: () => child.kill("SIGKILL") };
  } catch (error) {
    // Node reports some failures, such as arguments that are too long, at once.
    return { pid: undefined, exit: Promise.resolve(notStarted(error)), kill: () => undefined };
  }
}

export function explainSpawnError({ binaryPath }: EnvoyConfig, cause: unknown): AgentError {
  if (errorCode(cause) === "E2BIG") {
    return new AgentError("ENVOY_NOT_STARTED", "cannot start Envoy: its arguments are too long", {
      remedy: "Keep ISTIO_BOOTSTRAP_OVERRIDE under 128 KiB, or give a whole bootstrap as customConfigFile.",
      cause,
    });
  }
  const reasons: Record<string, string> = { ENOENT: "no such file", EACCES: "permission denied" };
  const reason = reasons[errorCode(cause) ?? ""] ?? describeError(cause);
  return new AgentError("ENVOY_NOT_STARTED", `cannot start Envoy at ${binaryPath}: ${reason}`, {
    remedy: "Install Envoy there, or set binaryPath in PROXY_CONFIG to where it is.",
    cause,
  });
}

/** Envoy ends its output with the bare reason, after log lines that may quote the whole bootstrap. */
function lastWords(output: string): string {
  const badFlag = /PARSE ERROR:[^]*?(?=\n\n|$)/.exec(output)?.[0];
  const words = (badFlag ?? output.trim().split("\n").at(-1) ?? "").replace(/\s+/g, " ").trim();
  return words.length > LONGEST_REASON ? `${words.slice(0, 300)} ... ${words.slice(300 - LONGEST_REASON)}` : words;
}

/** We never see the output of the real run, so Envoy is asked again, in the mode that only checks its input. */
function askWhy(config: EnvoyConfig, bootstrapPath: string): Promise<string> {
  const args = ["-c", bootstrapPath, ...config.flags, "--mode", "validate"];
  const limits = { timeout: VALIDATION_TIMEOUT_MS, killSignal: "SIGKILL" as const, maxBuffer: 2 ** 24 };
  return new Promise((resolve) => {
    execFile(config.binaryPath, args, { ...processOptions(config), ...limits }, (error, _output, errorOutput) => {
      resolve(typeof error?.code === "number" ? lastWords(errorOutput) : "");
    });
  });
}

export async function explainFailedStart(config: EnvoyConfig, bootstrapPath: string, how: string): Promise<AgentError> {
  const reason = await askWhy(config, bootstrapPath);
  if (!reason) {
    return new AgentError("ENVOY_NOT_STARTED", `Envoy ${how} while starting`, {
      remedy: "Its own last lines, above, give the reason.",
    });
  }
  return new AgentError("ENVOY_NOT_STARTED", `Envoy ${how} while starting: ${reason.replace(/\.$/, "")}`, {
    remedy:
      'Check ISTIO_BOOTSTRAP_OVERRIDE, customConfigFile and the proxy log levels. "holdfast bootstrap" prints the bootstrap.',
  });
}

function isListening(address: HostPort): Promise<boolean> {
  return new Promise((resolve) => {
    const socket = connect({ ...address, timeout: PORT_RELEASE_WAIT_MS });
    socket.once("connect", () => resolve(true)).once("close", () => resolve(false));
    for (const event of ["connect", "timeout", "error"]) socket.once(event, () => socket.destroy());
  });
}

/** Otherwise the agent would take another Envoy's readiness for its own, and drain that one. */
export async function requireFreeAdminPort(admin: HostPort, clock: Clock): Promise<void> {
  for (let waitedMs = 0; await isListening(admin); waitedMs += PORT_RETRY_MS) {
    if (waitedMs >= PORT_RELEASE_WAIT_MS) {
      throw new AgentError("ADMIN_PORT_IN_USE", `Envoy's admin address ${formatHostPort(admin)} is already in use`, {
        remedy: "Stop the other process, or set another proxyAdminPort in PROXY_CONFIG.",
      });
    }
    await sleep(clock, PORT_RETRY_MS);
  }
}
