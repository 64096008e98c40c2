// Envoy's whole schema. It is large, so nothing that `proxy` loads may import this file.
import descriptorText from "virtual:envoy-descriptor";
import protobuf from "protobufjs";
import { asBuffer } from "./codec.ts";
import { writeMessage, type ProtoJson } from "./proto-json.ts";

export type { ProtoJson };

let root: protobuf.Root | undefined;

/** Field names are snake_case, as in Envoy's documentation, but for protobufjs's own `google.protobuf.Value`. */
export function envoyRoot(): protobuf.Root {
  // Root.fromJSON would also resolve every field, where a command needs few.
  root ??= new protobuf.Root().addJSON(
    (JSON.parse(descriptorText) as Required<protobuf.INamespace>).nested,
  ) as protobuf.Root;
  return root;
}

const typesByUrl = new Map<string, protobuf.Type>();

/** Takes a type URL or a full name. Undefined for what the schema lacks, such as Istio's own filters. */
export function findEnvoyType(typeUrl: string): protobuf.Type | undefined {
  const known = typesByUrl.get(typeUrl);
  if (known) return known;
  let found: protobuf.ReflectionObject | null = envoyRoot();
  for (const part of typeUrl.slice(typeUrl.lastIndexOf("/") + 1).split(".")) {
    found = found instanceof protobuf.Namespace || found instanceof protobuf.Type ? found.get(part) : null;
  }
  if (!(found instanceof protobuf.Type)) return undefined;
  typesByUrl.set(typeUrl, found);
  return found;
}

function envoyType(typeUrl: string): protobuf.Type {
  const type = findEnvoyType(typeUrl);
  if (!type) throw new Error(`Envoy's schema has no message ${typeUrl}`);
  return type;
}

/**
 * Encodes a resource written as in Envoy's documentation: snake_case names, enums by name, `"1.5s"` for a duration,
 * plain values for wrappers, and `"@type"` in each `Any`. Undefined fields are left out, and unknown ones throw.
 */
export function encodeResource(typeUrl: string, resource: ProtoJson): Buffer {
  const writer = protobuf.Writer.create();
  writeMessage(writer, envoyType(typeUrl), resource, envoyType);
  return asBuffer(writer.finish());
}
