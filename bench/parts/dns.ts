import type { Figures, Part } from "../part.ts";
import { floodDns, resolves } from "../rig/dns-client.ts";
import { addressIn, hostOf, service, serviceName, times } from "../rig/objects.ts";
import type { Sidecar } from "../rig/sidecar.ts";
import { timed, until } from "../rig/wait.ts";
import { watchDns } from "../rig/watch-latency.ts";
import { latencyFigures, memoryFigures } from "./figures.ts";

const FLOOD_MS = 2000;
const SHORTEST_FLOOD_MS = 250;
const POPULAR_NAMES = 100;
/** Many times what the cache holds, so that each has been forgotten before its turn comes again. */
const RARE_NAMES = 20_000;
const TABLE_NAMES = 50_000;

const outsideNames = (prefix: string, count: number): string[] =>
  times(count, (index) => `${prefix}${index}.outside.test`);

/** The load comes from Node too, and may be what limits the rate. The CPU for each answer does not depend on it. */
async function rateFigures(sidecar: Sidecar, what: string, names: string[], durationMs: number): Promise<Figures> {
  const cpuBeforeMs = sidecar.cpuMs();
  const { answers, seconds } = await floodDns(sidecar.ports.dns, names, durationMs);
  return {
    [`${what}, answers/s`]: answers / seconds,
    [`${what}, agent CPU an answer, µs`]: ((sidecar.cpuMs() - cpuBeforeMs) * 1000) / answers,
  };
}

export const dns: Part = {
  name: "dns",
  summary: "Answers a second for mesh names, for outside names, and for outside names that miss the cache",
  async measure({ mesh, scaled, runningSidecar }) {
    const sidecar = await runningSidecar();
    const durationMs = Math.max(scaled(FLOOD_MS), SHORTEST_FLOOD_MS);
    const meshNames = times(mesh.services, (index) => hostOf(serviceName(index)));
    return {
      ...(await rateFigures(sidecar, "mesh names", meshNames, durationMs)),
      ...(await rateFigures(sidecar, "outside names", outsideNames("popular", POPULAR_NAMES), durationMs)),
      ...(await rateFigures(sidecar, "uncached names", outsideNames("rare", RARE_NAMES), durationMs)),
      ...memoryFigures(sidecar, "afterwards"),
    };
  },
};

export const largeTable: Part = {
  name: "large-table",
  summary: "The longest pause in DNS answers while a table of 50,000 names arrives, loads and is saved",
  services: 10,
  async measure({ mesh, scaled, runningSidecar }) {
    const sidecar = await runningSidecar();
    mesh.controlPlane.giveWay();
    const names = scaled(TABLE_NAMES);
    const isLoaded = (): Promise<boolean> => resolves(sidecar.ports.dns, hostOf(`n${names - 1}`));
    // A UDP service gets a name and nothing else, so Envoy has no work to compete with.
    const port = { name: "udp", port: 5000, protocol: "UDP" };
    mesh.controlPlane.write(
      "names",
      times(names, (index) => service(`n${index}`, addressIn(64, index + 1), port)),
    );
    const changedAtMs = Date.now();
    const finishDns = await watchDns(sidecar);
    const loadMs = await timed(() => until("the name table", 20, isLoaded));
    await sidecar.settle(changedAtMs);
    const figures = {
      "names added": names,
      "change to first answer, control plane included, ms": loadMs,
      ...latencyFigures("DNS meanwhile", await finishDns()),
      ...memoryFigures(sidecar, "afterwards"),
    };
    mesh.controlPlane.write("names", []);
    await until("the name table to shrink", 20, async () => !(await isLoaded()));
    return figures;
  },
};
