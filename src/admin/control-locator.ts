import { isAbsolute, join, relative, resolve } from "node:path";
import type { HostPort } from "../base/address.ts";
import { DEFAULT_CONFIG_PATH, privateDirectory } from "../config/paths.ts";
import { ensurePrivateDirectory } from "../state/directories.ts";
import { readParsedStateFile, type StateFormat, writeStateFile } from "../state/state-file.ts";

/** How to reach an agent. It outlives the agent, so that its history can still be found. */
export interface Locator {
  readonly configPath: string;
  /** Absent when the status server is off. */
  readonly statusAddress: HostPort | undefined;
  /** Absent without Envoy. */
  readonly adminAddress: HostPort | undefined;
  /** Absent when state is kept in memory. */
  readonly stateDirectory: string | undefined;
}

const LOCATOR_FORMAT: StateFormat = { kind: "locator", version: 1 };

export function locatorPath(configPath: string): string {
  return join(privateDirectory(configPath), "locator");
}

export function controlSocketPath(configPath: string): string {
  return join(privateDirectory(configPath), "control");
}

/** A path below the working directory stays relative, so that it holds for a copy or another mount of it. */
function portable(path: string): string {
  const below = relative(".", path);
  return below.startsWith("..") || isAbsolute(below) ? resolve(path) : below || ".";
}

export async function writeLocator(locator: Locator): Promise<void> {
  const { configPath, statusAddress, adminAddress, stateDirectory } = locator;
  const paths = { configPath: portable(configPath), stateDirectory: stateDirectory && portable(stateDirectory) };
  const payload = Buffer.from(JSON.stringify({ ...paths, statusAddress, adminAddress }));
  const writeBelow = async (base: string): Promise<void> => {
    ensurePrivateDirectory(privateDirectory(base));
    await writeStateFile(locatorPath(base), LOCATOR_FORMAT, payload);
  };
  await writeBelow(configPath);
  // `--dir` knows only the working directory. Where that is read-only, PROXY_CONFIG leads to the first copy.
  if (resolve(configPath) !== resolve(DEFAULT_CONFIG_PATH))
    await writeBelow(DEFAULT_CONFIG_PATH).catch(() => undefined);
}

export async function readLocator(path: string): Promise<Locator | undefined> {
  const reading = await readParsedStateFile(
    path,
    LOCATOR_FORMAT,
    (payload) => JSON.parse(payload.toString()) as Locator,
  );
  return reading.outcome === "read" ? reading.value : undefined;
}
