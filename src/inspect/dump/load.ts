import { readFile } from "node:fs/promises";
import { buffer } from "node:stream/consumers";
import { callHttp } from "../../admin/http-client.ts";
import { formatHostPort, type HostPort } from "../../base/address.ts";
import { AgentError, describeError, errorCode } from "../../base/errors.ts";
import { type Dump, type Section, type Sections, sectionsOf } from "./dump.ts";
import { HOW_TO_DUMP, parseFile, unreadable } from "./parse.ts";

/** Envoy writes a dump on its main thread, which takes many seconds in a large mesh. */
const ADMIN_TIMEOUT_MS = 45_000;

/** Unlike a config dump, it tells which endpoints outlier detection has ejected. */
const ENDPOINTS_PAGE = "/clusters?format=json";

/** Envoy sends only the part of the dump that has these fields. */
const PAGES: Readonly<Record<Section, string>> = {
  bootstrap: "/config_dump?mask=bootstrap,last_updated",
  clusters: "/config_dump?mask=static_clusters,dynamic_active_clusters,dynamic_warming_clusters",
  listeners: "/config_dump?mask=static_listeners,dynamic_listeners",
  routes: "/config_dump?mask=static_route_configs,dynamic_route_configs",
  secrets: "/config_dump?mask=static_secrets,dynamic_active_secrets,dynamic_warming_secrets",
  endpoints: ENDPOINTS_PAGE,
};

async function readBytes(path: string): Promise<Uint8Array> {
  if (path === "-" && process.stdin.isTTY) {
    throw new AgentError("DUMP_UNREADABLE", "standard input is a terminal", {
      remedy: "Pipe a dump in, or name a file.",
    });
  }
  try {
    return await (path === "-" ? buffer(process.stdin) : readFile(path));
  } catch (cause) {
    const reasons: Readonly<Record<string, string>> = { ENOENT: "no such file", EISDIR: "it is a directory" };
    const reason = reasons[errorCode(cause) ?? ""] ?? describeError(cause);
    const remedy = `Give -f a file that was saved with: ${HOW_TO_DUMP}`;
    throw new AgentError("DUMP_UNREADABLE", `cannot read ${path}: ${reason}`, { remedy, cause });
  }
}

/** `-` is standard input. Where files have the same section, the last one counts. */
export async function loadFiles(paths: readonly string[]): Promise<Dump> {
  const nameOf = (path: string): string => (path === "-" ? "standard input" : path);
  const sections: Sections = {};
  const warnings: string[] = [];
  for (const path of paths) {
    const { value, warning } = parseFile(await readBytes(path), nameOf(path));
    const found = sectionsOf(value);
    if (!found) throw unreadable(nameOf(path), "holds no Envoy config");
    if (warning) warnings.push(warning);
    Object.assign(sections, found);
  }
  return { ...sections, source: paths.map(nameOf).join(" with "), isLive: false, warnings };
}

/** Asks a running Envoy for the given sections, or for one consistent dump of them all. */
export async function loadLive(admin: HostPort, wanted?: readonly Section[]): Promise<Dump> {
  const source = `Envoy at ${formatHostPort(admin)}`;
  const sections: Sections = {};
  for (const path of wanted?.map((section) => PAGES[section]) ?? ["/config_dump", ENDPOINTS_PAGE]) {
    const { status, body } = await callHttp(admin, { path, timeoutMs: ADMIN_TIMEOUT_MS });
    // Until Envoy has made its listener and route managers, it calls a mask of their fields a bad request.
    if (status === 400) continue;
    if (status !== 200) throw new AgentError("HTTP_STATUS", `${source} answered ${path} with status ${status}`);
    Object.assign(sections, sectionsOf(parseFile(body, `the reply of ${source}`).value));
  }
  return { ...sections, source, isLive: true };
}
