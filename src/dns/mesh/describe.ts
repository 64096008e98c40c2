import { type NameEntry, readNameEntry, scanNameEntries } from "../../wire/nds.ts";
import { ipBytes } from "../ip.ts";
import { type Home, namesOf } from "./names.ts";

/** Proto JSON leaves out what is empty. */
function toJson({ ips, registry, shortname, namespace, altHosts }: NameEntry): object {
  const fields = Object.entries({ ips, registry, shortname, namespace, altHosts });
  return Object.fromEntries(fields.filter(([, value]) => value.length > 0));
}

/** `/debug/ndsz`: the table as it was sent, and under keys with a final dot, each name that it gives rise to. */
export function describeTable(body: Uint8Array, home: Home): object {
  const table = new Map<string, object>();
  for (const { offset } of scanNameEntries(body)) {
    const entry = readNameEntry(body, offset);
    table.set(entry.host, toJson(entry));
    const ips = entry.ips.filter((ip) => ipBytes(ip));
    if (ips.length === 0) continue;
    // pilot-agent calls every derived name a Kubernetes one, and tools that read the page may count on that.
    const derived = { ips, registry: "Kubernetes" };
    namesOf(entry, home).forEach((name, position) => {
      const isOwnName = position === 0 && !entry.host.endsWith(".");
      if (isOwnName || !table.has(`${name}.`)) table.set(`${name}.`, derived);
    });
  }
  if (table.size === 0) return {};
  return { table: Object.fromEntries([...table].sort(([first], [second]) => (first < second ? -1 : 1))) };
}
