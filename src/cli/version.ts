import { Option, type Command } from "commander";
import { HOLDFAST_VERSION } from "../base/version.ts";
import { findIstioRelease } from "../bootstrap/release.ts";
import { PROXY_CONFIG_DEFAULTS } from "../config/proxy-config/layers.ts";
import { writeYaml } from "../config/yaml/index.ts";
import { print } from "../inspect/terminal.ts";
import { newCommand, runner } from "./support/command.ts";
import { addSwitch } from "./support/go-flags.ts";
import { addLogOptions } from "./support/log-flags.ts";

interface VersionFlags {
  readonly short?: boolean;
  readonly output?: "json" | "yaml";
}

/** Scripts made for pilot-agent compare `version` with Istio's releases, so it holds the one that Envoy came from. */
async function describeVersion({ short, output }: VersionFlags): Promise<string> {
  const envoyPath = PROXY_CONFIG_DEFAULTS.binaryPath as string;
  const { version } = await findIstioRelease(envoyPath, process.env.ISTIO_META_ISTIO_VERSION);
  const clientVersion = {
    version,
    revision: `holdfast-${HOLDFAST_VERSION}`,
    golang_version: "none",
    status: "unknown",
    tag: version,
    holdfast_version: HOLDFAST_VERSION,
    node_version: process.version,
  };
  if (output === "json") return `${JSON.stringify({ clientVersion }, null, 2)}\n`;
  if (output === "yaml") return writeYaml({ clientVersion });
  const details = short ? "" : ` (Holdfast ${HOLDFAST_VERSION}, Node.js ${process.version})`;
  return `client version: ${version}${details}\n`;
}

export function command(): Command {
  const version = newCommand("version")
    .addOption(new Option("-o, --output <format>", "print it as data").choices(["json", "yaml"]))
    .action(async (flags: VersionFlags) => print(await describeVersion(flags)));
  return addLogOptions(addSwitch(version, "-s, --short", "print only the Istio release"));
}

export const run = runner(command);
