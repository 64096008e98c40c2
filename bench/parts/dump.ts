import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Part } from "../part.ts";
import { holdfast } from "../rig/command.ts";
import { get } from "../rig/http.ts";
import { hostOf, serviceName, times } from "../rig/objects.ts";
import { timed } from "../rig/wait.ts";
import { MEGABYTE } from "./figures.ts";

const DUMP_MEGABYTES = 100;

interface ConfigDump {
  readonly configs: { dynamic_active_clusters?: object[] }[];
}

/** Envoy indents by one space. */
const format = (value: object): string => JSON.stringify(value, null, 1);

/** A real dump, grown with renamed copies of one of its clusters. An Envoy with that many would need gigabytes. */
function growDump(text: string, bytes: number): { text: string; copies: number } {
  const dump = JSON.parse(text) as ConfigDump;
  const clusters = dump.configs.find((section) => section.dynamic_active_clusters)?.dynamic_active_clusters ?? [];
  const host = hostOf(serviceName(0));
  const model = clusters.map((cluster) => JSON.stringify(cluster)).find((cluster) => cluster.includes(host));
  if (!model) throw new Error(`Envoy's dump has no cluster for ${host}`);
  const copy = (index: number): object => JSON.parse(model.replaceAll(host, hostOf(`copy${index}`))) as object;
  const bytesBefore = format(dump).length;
  clusters.push(copy(0));
  const copies = Math.ceil(bytes / (format(dump).length - bytesBefore));
  for (const cluster of times(copies - 1, (index) => copy(index + 1))) clusters.push(cluster);
  return { text: format(dump), copies };
}

export const dump: Part = {
  name: "dump",
  summary: "`holdfast proxy-config clusters` on a config dump of 100 MB",
  services: 10,
  holdfastOnly: true,
  async measure({ mesh, scaled, runningSidecar }) {
    const sidecar = await runningSidecar();
    const { text, copies } = growDump(
      await get(sidecar.ports.admin, "/config_dump"),
      scaled(DUMP_MEGABYTES * MEGABYTE),
    );
    const file = join(mesh.directory, "dump.json");
    writeFileSync(file, text);
    let table = "";
    const tabulateMs = await timed(async () => (table = await holdfast("proxy-config", "clusters", "--file", file)));
    const rows = table.match(/^copy\d+\./gm)?.length ?? 0;
    if (rows !== copies) throw new Error(`the table has ${rows} rows for ${copies} clusters`);
    return {
      "size of the dump, MB": text.length / MEGABYTE,
      "rows in the table": rows,
      "time to tabulate, ms": tabulateMs,
    };
  },
};
