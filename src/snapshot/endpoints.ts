import protobuf from "protobufjs/minimal.js";
import type { Resources } from "./part.ts";

/** Field 2, length-delimited: `endpoints` of a ClusterLoadAssignment, and `lb_endpoints` in each of those. */
const ENDPOINTS_TAG = (2 << 3) | 2;

function countNested(reader: protobuf.Reader, end: number, depth: number): number {
  let count = 0;
  while (reader.pos < end) {
    const tag = reader.uint32();
    if (tag === ENDPOINTS_TAG && depth > 0) {
      const length = reader.uint32();
      count += countNested(reader, reader.pos + length, depth - 1);
    } else {
      if (tag === ENDPOINTS_TAG) count++;
      reader.skipType(tag & 7);
    }
  }
  return count;
}

/** The hosts of an encoded ClusterLoadAssignment. Bytes that are not one have none. */
export function countHosts(assignment: Uint8Array): number {
  try {
    return countNested(protobuf.Reader.create(assignment), assignment.length, 1);
  } catch {
    return 0;
  }
}

/** By how many hosts two sets of assignments differ. It reads only those that changed. */
export function hostsGained(before: Resources, after: Resources): number {
  let gained = 0;
  after.forEach((resource, name) => {
    if (before.get(name) !== resource) gained += countHosts(resource.body);
  });
  before.forEach((resource, name) => {
    if (after.get(name) !== resource) gained -= countHosts(resource.body);
  });
  return gained;
}

/**
 * The endpoints to go back to with a revision: the last that were known while it was in force. An assignment that
 * had been emptied by then is passed over, since that is often the first step of the deletion being undone.
 */
export function endpointsToRestore(taken: Resources, later: Resources): Resources {
  const restored = new Map(taken);
  later.forEach((resource, name) => {
    if (taken.has(name) && countHosts(resource.body) > 0) restored.set(name, resource);
  });
  return restored;
}
