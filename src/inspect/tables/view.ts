import { type Dump, inState, lacks, type Resource, type Section } from "../dump/dump.ts";
import type { Cell } from "../terminal.ts";
import { count, listSome } from "../wording.ts";

/** istioctl's filters. Each view knows a few of them. */
export interface Filter {
  readonly fqdn?: string;
  readonly port?: number;
  readonly subset?: string;
  readonly direction?: string;
  readonly name?: string;
  readonly cluster?: string;
  readonly address?: string;
  readonly type?: string;
  readonly status?: string;
}

export interface Table {
  readonly header: readonly string[];
  readonly rows: readonly (readonly Cell[])[];
  /** Spaces between columns, where istioctl does not use its usual number. */
  readonly gap?: number;
  /** What the table leaves out, as sentences. */
  readonly notes?: readonly string[];
}

/** One kind of resource. Both functions throw an `AgentError` if the dump has none of it. */
export interface View {
  /** What it reads of a dump: its own section, then those that only add to its table. */
  readonly sections: readonly Section[];
  table(dump: Dump, filter: Filter, nowMs: number): Table;
  /** The config in full, for `-o json`. It is not yet redacted. */
  details(dump: Dump, filter: Filter): unknown;
}

export function activeResources(dump: Dump, section: "clusters" | "listeners" | "routes"): Resource[] {
  const active = inState(dump[section], "active");
  if (active.length === 0) throw lacks(dump, section);
  return active;
}

/** A table shows what is in effect, so it must say when more is on its way. */
export function warmingNotes(resources: readonly Resource[] | undefined, noun: string): string[] {
  const names = inState(resources, "warming").map(({ name }) => name);
  if (names.length === 0) return [];
  const what = `${count(names.length, noun)} still warming (${listSome(names, 3)})`;
  return [`Not shown: ${what}. "holdfast doctor" says what for.`];
}

export function equalsIgnoringCase(wanted: string | undefined, actual: string): boolean {
  return wanted === undefined || wanted.toLowerCase() === actual.toLowerCase();
}
