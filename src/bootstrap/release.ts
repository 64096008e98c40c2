// Which Istio release this proxy belongs to. istiod picks features and EnvoyFilters by it, so it must be the release
// that Envoy came from. pilot-agent has it compiled in, since it ships with its Envoy. We have to find it out.
import { execFile } from "node:child_process";
import { existsSync, readFileSync, realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import { givenEnvironment } from "../base/given-environment.ts";
import { ENVOY_MINORS_AHEAD, ISTIO_VERSION, minorOf, SUPPORTED_ISTIO_MINORS } from "../base/version.ts";
import type { BootstrapConfig } from "../config/areas/bootstrap.ts";
import { givenText } from "../config/envoy-bootstrap/given-metadata.ts";

export interface IstioRelease {
  readonly version: string;
  /** The commit of istio/proxy, which Istio's images carry and its VM package does not. */
  readonly proxySha?: string;
  /** Where the version came from. Absent if it is only the default, the newest that we support. */
  readonly source?: string;
}

/** Beside Envoy, under Envoy's name. The Dockerfile writes it. */
const RECORD_SUFFIX = ".istio-release";
/** Istio's VM package puts its agent beside Envoy, and docs/vms.md moves it to the first name. */
const STOCK_AGENTS = ["pilot-agent.stock", "pilot-agent"];
/** Either answers in a twentieth of a second, unless its binary has yet to be read from a slow disk. */
const ANSWER_TIMEOUT_MS = 20_000;

/** From what `pilot-agent version --short` prints. */
function versionIn(text: string): string | undefined {
  return /^client version: (\d+\.\d+\S*)$/m.exec(text)?.[1];
}

function readRecord(envoyPath: string): IstioRelease | undefined {
  const source = envoyPath + RECORD_SUFFIX;
  try {
    const text = readFileSync(source, "utf8");
    const version = versionIn(text);
    return version ? { version, proxySha: /^proxy sha: (\S+)$/m.exec(text)?.[1], source } : undefined;
  } catch {
    return undefined;
  }
}

/** Empty if the program cannot be run, or fails. */
function outputOf(program: string, args: readonly string[]): Promise<string> {
  // A `pilot-agent` that is Holdfast prints this variable. Without it, it would run itself in a loop.
  const env = { ...givenEnvironment(), ISTIO_META_ISTIO_VERSION: "unknown" };
  const options = { env, timeout: ANSWER_TIMEOUT_MS, killSignal: "SIGKILL" } as const;
  return new Promise<string>((resolve) => {
    execFile(program, args, options, (error, stdout) => resolve(error ? "" : stdout));
  }).catch(() => "");
}

/** In the image it is, and asking would start a second Node for nothing. */
function isThisProgram(path: string): boolean {
  try {
    return realpathSync(path) === realpathSync(process.argv[1] ?? "");
  } catch {
    return false;
  }
}

async function askStockAgent(source: string): Promise<IstioRelease | undefined> {
  if (!existsSync(source) || isThisProgram(source)) return undefined;
  const version = versionIn(await outputOf(source, ["version", "--short"]));
  return version ? { version, source } : undefined;
}

/** The minor number of the Istio release that has this Envoy's line. */
async function askEnvoy(envoyPath: string): Promise<number | undefined> {
  const envoyMinor = / version: \w+\/1\.(\d+)\./.exec(await outputOf(envoyPath, ["--version"]))?.[1];
  return envoyMinor === undefined ? undefined : Number(envoyMinor) - ENVOY_MINORS_AHEAD;
}

/** Only the stock agent knows the patch number, but it may be left over from another release than Envoy's. */
async function askInstalledPrograms(envoyPath: string): Promise<IstioRelease> {
  const envoyAnswer = askEnvoy(envoyPath);
  for (const name of STOCK_AGENTS) {
    const stock = await askStockAgent(join(dirname(envoyPath), name));
    if (stock && [minorOf(stock.version), undefined].includes(await envoyAnswer)) return stock;
  }
  const minor = await envoyAnswer;
  if (minor === undefined) return { version: ISTIO_VERSION };
  return { version: `1.${Math.min(minor, SUPPORTED_ISTIO_MINORS.newest)}.0`, source: `the version of ${envoyPath}` };
}

/**
 * A promise only if a program has to be asked. `givenVersion` is `ISTIO_META_ISTIO_VERSION`. In an image it changes what
 * istiod is told, but not what Envoy is.
 */
export function findIstioRelease(
  envoyPath: string,
  givenVersion: string | undefined,
): IstioRelease | Promise<IstioRelease> {
  const recorded = readRecord(envoyPath);
  if (recorded) return recorded;
  return givenVersion ? { version: givenVersion, source: "ISTIO_META_ISTIO_VERSION" } : askInstalledPrograms(envoyPath);
}

export function releaseFor(config: BootstrapConfig): IstioRelease | Promise<IstioRelease> {
  return findIstioRelease(config.proxyConfig.binaryPath, givenText(config, "ISTIO_VERSION"));
}
