import ndsProto from "../../proto/nds.proto?raw";
import { codecsOf } from "./codec.ts";

export interface NameInfo {
  readonly ips: readonly string[];
  readonly registry: string;
  readonly shortname: string;
  readonly namespace: string;
  readonly altHosts: readonly string[];
}

export interface NameTable {
  readonly table: Readonly<Record<string, NameInfo>>;
}

export const nameTable = codecsOf(ndsProto)<NameTable>("NameTable");
