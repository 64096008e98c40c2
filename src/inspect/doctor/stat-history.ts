import protobuf from "protobufjs";
import type { AgentLocation } from "../../admin/locate.ts";
import { describeError } from "../../base/errors.ts";
import { CDS } from "../../wire/type-urls.ts";
import { statName } from "../dump/clusters.ts";
import { openHistory } from "../history/index.ts";
import { sentence } from "../wording.ts";
import type { StatNames } from "./stat-names.ts";

/** Field 28 of a Cluster, length-delimited. */
const ALT_STAT_NAME_TAG = (28 << 3) | 2;

/** Decoding every cluster of every revision in full would take the doctor many seconds in a large mesh. */
function altStatNameOf(cluster: Uint8Array): string {
  const reader = protobuf.Reader.create(cluster);
  while (reader.pos < reader.len) {
    const tag = reader.uint32();
    if (tag === ALT_STAT_NAME_TAG) return reader.string();
    reader.skipType(tag & 7);
  }
  return "";
}

/** The stat names in each accepted revision, oldest first. History that cannot be read costs only this check. */
export async function readStatNames(location: AgentLocation): Promise<{ statNames: StatNames[]; caveats: string[] }> {
  const statNames: StatNames[] = [];
  try {
    const history = await openHistory(location);
    for (const { revision, takenAtMs } of history.storedRevisions().filter(({ accepted }) => accepted)) {
      const clusters = [...(await history.resourcesOf(revision, CDS))];
      const names = new Map(clusters.map(([name, { body }]) => [name, statName(name, altStatNameOf(body))]));
      statNames.push({ revision, atMs: takenAtMs, names });
    }
    return { statNames, caveats: [] };
  } catch (error) {
    return { statNames: [], caveats: [sentence(`Changes of stat names were not checked: ${describeError(error)}`)] };
  }
}
