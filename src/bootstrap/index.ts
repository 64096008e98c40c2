import { mkdir, readFile, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { AgentError, describeError } from "../base/errors.ts";
import type { Logger } from "../base/log.ts";
import type { Runtime } from "../base/runtime.ts";
import type { Service } from "../base/scope.ts";
import { minorOf, SUPPORTED_ISTIO_MINORS } from "../base/version.ts";
import type { BootstrapConfig } from "../config/areas/bootstrap.ts";
import { writeFileAtomically } from "../state/atomic-file.ts";
import type { JsonObject } from "../wire/standard.ts";
import { envoyBootstrap } from "./envoy-bootstrap.ts";
import type { ExternalSockets, Facts } from "./facts.ts";
import { grpcBootstrap } from "./grpc-bootstrap.ts";
import type { IstioRelease } from "./release.ts";

export { envoyBootstrap, grpcBootstrap, type ExternalSockets };

export interface Bootstraps extends Service {
  /** Absent when Envoy is disabled. */
  readonly envoyBootstrapPath: string | undefined;
}

type Tools = Pick<Runtime, "clock" | "logging">;

export async function gatherFacts(
  config: BootstrapConfig,
  release: IstioRelease | Promise<IstioRelease>,
  sockets: ExternalSockets,
  tools: Tools,
): Promise<Facts> {
  const sink = config.telemetry.statsd;
  const statsd = sink && (await (await import("./statsd.ts")).resolveStatsd(sink, tools));
  return { ...config, ...sockets, release: await release, statsd };
}

function logRelease({ version, source }: IstioRelease, log: Logger): void {
  const { oldest, newest } = SUPPORTED_ISTIO_MINORS;
  const minor = minorOf(version) ?? newest;
  if (!source) {
    log.warn(`cannot tell which Istio release this is, so ${version} is assumed. Set ISTIO_META_ISTIO_VERSION.`);
  } else if (minor < oldest || minor > newest) {
    log.warn(`this is Istio ${version}, going by ${source}, and Holdfast supports only 1.${oldest} to 1.${newest}`);
  } else {
    log.info(`this is Istio ${version}, going by ${source}`);
  }
}

export function formatBootstrap(document: JsonObject): string {
  return `${JSON.stringify(document, null, 2)}\n`;
}

async function writeBootstrap(path: string, document: JsonObject): Promise<void> {
  const text = formatBootstrap(document);
  // If a killed agent left an identical file, a full disk need not stop the restart.
  if ((await readFile(path, "utf8").catch(() => undefined)) === text) return;
  try {
    await mkdir(dirname(path), { recursive: true, mode: 0o750 });
    await writeFileAtomically(path, text, 0o644);
  } catch (cause) {
    throw new AgentError("BOOTSTRAP_UNWRITABLE", `cannot write ${path}: ${describeError(cause)}`, {
      remedy: `Mount a writable volume at ${dirname(path)}, or start the agent in a directory that it can write.`,
      cause,
    });
  }
}

/** Writes the bootstraps for Envoy and for proxyless gRPC. Stopping removes Envoy's, unless it is the user's own. */
export async function writeBootstraps(
  config: BootstrapConfig,
  release: IstioRelease | Promise<IstioRelease>,
  sockets: ExternalSockets,
  tools: Tools,
): Promise<Bootstraps> {
  const facts = await gatherFacts(config, release, sockets, tools);
  logRelease(facts.release, tools.logging("default"));
  if (config.grpcBootstrapPath) await writeBootstrap(config.grpcBootstrapPath, grpcBootstrap(facts));
  const { configPath, customConfigFile } = config.proxyConfig;
  if (config.disableEnvoy || customConfigFile) {
    return { envoyBootstrapPath: config.disableEnvoy ? undefined : customConfigFile, stop: () => Promise.resolve() };
  }
  const path = join(configPath, "envoy-rev.json");
  await writeBootstrap(path, envoyBootstrap(facts));
  return { envoyBootstrapPath: path, stop: () => rm(path, { force: true }) };
}
