import { formatDuration } from "../../base/duration.ts";
import { count } from "../wording.ts";
import type { Finding } from "./finding.ts";

/** After this long, a rename is taken to be meant. */
const NEWS_MS = 3_600_000;

export interface StatNames {
  readonly revision: number;
  readonly atMs: number;
  /** By cluster name. */
  readonly names: ReadonlyMap<string, string>;
}

interface Rename {
  readonly cluster: string;
  readonly from: string;
  readonly to: string;
  readonly lastUnchanged: number;
  readonly changedIn: StatNames;
}

/** A cluster that is back to the first name it had is not renamed. */
function renameOf(cluster: string, to: string, revisions: readonly StatNames[]): Rename[] {
  const having = revisions.filter(({ names }) => names.has(cluster));
  if (having[0]?.names.get(cluster) === to) return [];
  const last = having.findLastIndex(({ names }) => names.get(cluster) !== to);
  const [before, changedIn] = [having[last], having[last + 1]];
  if (!before || !changedIn) return [];
  return [{ cluster, from: before.names.get(cluster) ?? "", to, lastUnchanged: before.revision, changedIn }];
}

/** `revisions` are the accepted ones, oldest first. */
export function checkStatNames(revisions: readonly StatNames[], nowMs: number): Finding[] {
  const renames = [...(revisions.at(-1)?.names ?? [])]
    .flatMap(([cluster, name]) => renameOf(cluster, name, revisions))
    .sort((left, right) => right.changedIn.revision - left.changedIn.revision);
  const [latest] = renames;
  if (!latest) return [];
  const { revision, atMs } = latest.changedIn;
  const together = renames.filter(({ changedIn }) => changedIn.revision === revision);
  const finding: Finding = {
    severity: nowMs - atMs < NEWS_MS ? "warning" : "note",
    code: "stat-names-changed",
    resource: latest.cluster,
    summary: `Revision ${revision} changed the stat name of ${count(together.length, "cluster")}.`,
    detail: `This one went from ${latest.from} to ${latest.to}, ${formatDuration(Math.max(1000, nowMs - atMs))} ago.`,
    effect: "Routing is unchanged. Dashboards and alerts that select the old cluster_name label go empty.",
    fix: `Undo the change to outboundClusterStatName or inboundClusterStatName in the mesh config, or update the queries. holdfast diff ${latest.lastUnchanged} ${revision} lists the names.`,
  };
  return [finding];
}
