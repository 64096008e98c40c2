import { spawnSync } from "node:child_process";
import { accessSync } from "node:fs";
import { Argument, Option, type Command } from "commander";
import { systemClock } from "../base/clock.ts";
import { AgentError, describeError } from "../base/errors.ts";
import {
  applyCapture,
  describeDryRun,
  programRunner,
  resolveCapture,
  thisHost,
  validateCapture,
} from "../capture/index.ts";
import {
  captureSettings,
  envoyPortFlag,
  readCaptureConfig,
  type CaptureConfig,
  type CaptureSetting,
  type GivenFlags,
} from "../config/areas/capture.ts";
import { Problems } from "../config/problems.ts";
import { parseBoolean } from "../config/setting.ts";
import { print } from "../inspect/terminal.ts";
import { newCommand, runner } from "./support/command.ts";
import { addSwitch } from "./support/go-flags.ts";
import { addLogOptions, loggingOf } from "./support/log-flags.ts";

/** As pilot-agent: 1 for a run that failed, and the usual 255 for a command line that it could not read. */
const EXIT_RUN_FAILED = 1;

function addSetting(command: Command, { flags, description, defaultText, parse }: CaptureSetting<unknown>): void {
  if (flags === undefined) return;
  const help = description.replaceAll("`", "");
  if (parse === parseBoolean) addSwitch(command, flags, help);
  else command.addOption(new Option(`${flags} <value>`, defaultText ? `${help} (default: ${defaultText})` : help));
}

function givenFlags(command: Command): GivenFlags {
  const given = new Map<string, string>();
  for (const option of command.options) {
    const value: unknown = command.getOptionValue(option.attributeName());
    if (option.long && (typeof value === "string" || typeof value === "boolean")) given.set(option.long, String(value));
  }
  return given;
}

/** Node cannot enter a namespace, so the whole command runs again inside it. The last flag of a name wins. */
function runInNamespace(path: string): number {
  try {
    accessSync(path);
    const again = [process.execPath, ...process.argv.slice(1), "--network-namespace="];
    const { status, error } = spawnSync("nsenter", [`--net=${path}`, "--", ...again], { stdio: "inherit" });
    if (error) throw error;
    return status ?? EXIT_RUN_FAILED;
  } catch (cause) {
    throw new AgentError("NO_NAMESPACE", `cannot enter the network namespace ${path}: ${describeError(cause)}`, {
      remedy: "Give a path such as /var/run/netns/NAME, on a host that has nsenter.",
      cause,
    });
  }
}

/** Under sudo or cron, `PATH` may lack the directories where iptables lives. */
function programEnvironment({ cniMode }: CaptureConfig): NodeJS.ProcessEnv {
  const path = [process.env.PATH, "/usr/sbin", "/sbin"].filter(Boolean).join(":");
  return { ...process.env, PATH: path, ...(cniMode && { XTABLES_LOCKFILE: "/proc/self/ns/net" }) };
}

async function setUpCapture(invoked: Command): Promise<void> {
  const problems = new Problems();
  const config = readCaptureConfig(givenFlags(invoked), process.env, problems);
  if (config.networkNamespace && problems.errors.size === 0) {
    process.exitCode = runInNamespace(config.networkNamespace);
    return;
  }
  const log = loggingOf(invoked, config.dryRun ? "stderr" : "stdout")("default");
  const runProgram = programRunner(programEnvironment(config));
  const capture = resolveCapture(config, thisHost(runProgram), problems);
  for (const warning of problems.warnings) log.warn(warning);
  problems.throwIfAnyError();

  if (!capture.skipRuleApply) {
    if (capture.dryRun) await print(describeDryRun(capture));
    else applyCapture(capture, runProgram, log);
  }
  if (capture.runValidation) {
    await validateCapture(capture, systemClock);
    log.info("Validation passed, iptables rules established");
  }
}

function withExitCode(error: unknown): unknown {
  if (!(error instanceof AgentError) || error.exitCode !== undefined) return error;
  return new AgentError(error.code, error.message, { remedy: error.remedy, exitCode: EXIT_RUN_FAILED, cause: error });
}

export function command(): Command {
  const iptables = newCommand("istio-iptables").addHelpText(
    "after",
    "\nEach flag but -p can also be set by a variable: its long name in upper case, with _ for -.",
  );
  iptables.addArgument(
    new Argument("[init]", "no effect: Istio's start script for VMs passes it on").choices(["init"]),
  );
  for (const setting of [envoyPortFlag, ...Object.values(captureSettings)]) addSetting(iptables, setting);
  return addLogOptions(iptables).action(() =>
    setUpCapture(iptables).catch((error: unknown) => {
      throw withExitCode(error);
    }),
  );
}

export const run = runner(command);
