import type { StoredResource } from "../../snapshot/snapshot.ts";
import { deltaDiscoveryResponse, discoveryResponse, type Variant } from "../../wire/discovery.ts";
import { TYPE_URL_PREFIX } from "../../wire/type-urls.ts";
import type { Response } from "../core/messages.ts";
import { AGENT_TYPES, isSaved } from "../core/resource-types.ts";
import { FIELDS } from "./field-numbers.ts";
import { bytesField, eachField, encodeField, mapField, textField } from "./fields.ts";

/** State of the world carries a TTL by wrapping the resource as Delta does. */
const WRAPPER = Buffer.from(`${TYPE_URL_PREFIX}envoy.service.discovery.v3.Resource`);
const EMPTY: Buffer = Buffer.alloc(0);

interface Item {
  name: string;
  version: string;
  /** The `Any`. It is empty in a heartbeat. */
  packed: Buffer;
  cacheable: boolean;
}

function readWrapper(wrapper: Buffer): Item {
  const item: Item = { name: "", version: "", packed: EMPTY, cacheable: true };
  const { name, version, resource, aliases, ttl, cacheControl } = FIELDS.resource;
  eachField(wrapper, (field, start, end) => {
    if (field === name) item.name = wrapper.toString("utf8", start, end);
    else if (field === version) item.version = wrapper.toString("utf8", start, end);
    else if (field === resource) item.packed = wrapper.subarray(start, end);
    // `do_not_cache` is all that a cache control holds, so one that is not empty sets it.
    else if (field === aliases || field === ttl || (field === cacheControl && end > start)) item.cacheable = false;
  });
  return item;
}

function isWrapped(packed: Buffer): boolean {
  return bytesField(packed, FIELDS.any.typeUrl).equals(WRAPPER);
}

function readItem(variant: Variant, encoded: Buffer): Item {
  if (variant === "delta") return readWrapper(encoded);
  if (isWrapped(encoded)) return readWrapper(bytesField(encoded, FIELDS.any.value));
  return { name: "", version: "", packed: encoded, cacheable: true };
}

/** Gives `undefined` for a body that has no name to be read, which the client will refuse in its own words. */
function nameOf(item: Item, body: Buffer): string | undefined {
  try {
    return item.name || textField(body, FIELDS.name);
  } catch {
    return undefined;
  }
}

function indexResources(variant: Variant, typeUrl: string, encoded: readonly Buffer[]): Partial<Response> {
  const resources = new Map<string, StoredResource>();
  const uncacheable = new Set<string>();
  const expectedType = Buffer.from(typeUrl);
  // As in pilot-agent, only the first name table or trust bundle is read.
  const isUnnamed = AGENT_TYPES.includes(typeUrl);
  let malformed = false;
  for (const bytes of isUnnamed ? encoded.slice(0, 1) : encoded) {
    const item = readItem(variant, bytes);
    const body = bytesField(item.packed, FIELDS.any.value);
    const name = isUnnamed ? "" : isSaved(typeUrl) ? nameOf(item, body) : item.name;
    const hasBody = item.packed.length > 0;
    malformed ||= name === undefined || (hasBody && !bytesField(item.packed, FIELDS.any.typeUrl).equals(expectedType));
    if (name === undefined) continue;
    resources.set(name, { version: item.version, body });
    if (!item.cacheable || !hasBody) uncacheable.add(name);
  }
  return { resources, uncacheable, malformed: malformed && !isUnnamed };
}

/** Finds the names and bodies without copying or decoding any. Throws if the envelope cannot be read. */
export function readResponse(variant: Variant, bytes: Buffer): Response {
  const response = { typeUrl: "", version: "", nonce: "", removed: [] as string[] };
  const encoded: Buffer[] = [];
  const { resources, typeUrl, version, nonce, removed } = FIELDS.response;
  eachField(bytes, (field, start, end) => {
    if (field === resources) encoded.push(bytes.subarray(start, end));
    else if (field === typeUrl) response.typeUrl = bytes.toString("utf8", start, end);
    else if (field === version) response.version = bytes.toString("utf8", start, end);
    else if (field === nonce) response.nonce = bytes.toString("utf8", start, end);
    else if (field === removed && variant === "delta") response.removed.push(bytes.toString("utf8", start, end));
  });
  if (response.typeUrl === "") throw new Error("it has no type URL");
  return { ...response, resources: new Map(), ...indexResources(variant, response.typeUrl, encoded), bytes };
}

/** Changes the message itself if it can. Otherwise it adds the field again, and the last of several wins. */
function withNonce(message: Buffer, nonce: Buffer): Buffer {
  const theirs = bytesField(message, FIELDS.response.nonce);
  if (theirs.length !== nonce.length) return Buffer.concat([message, ...encodeField(FIELDS.response.nonce, nonce)]);
  theirs.set(nonce);
  return message;
}

/** What came from the control plane goes on as it came, but for the nonce. */
export function writeResponse(variant: Variant, response: Response, nonce: string): Buffer {
  const { typeUrl, version, bytes } = response;
  if (bytes) return withNonce(bytes, Buffer.from(nonce));
  const resources = [...response.resources].map(([name, resource]) => {
    return { name, version: resource.version, resource: { typeUrl, value: resource.body } };
  });
  return variant === "delta"
    ? deltaDiscoveryResponse.encode({
        typeUrl,
        nonce,
        systemVersionInfo: version,
        resources,
        removedResources: response.removed,
      })
    : discoveryResponse.encode({
        typeUrl,
        nonce,
        versionInfo: version,
        resources: resources.map(({ resource }) => resource),
      });
}

/** Changes every body of an encoded response, and nothing around them. */
export function mapBodies(variant: Variant, bytes: Buffer, replace: (body: Buffer) => Uint8Array): Buffer {
  const inAny = (packed: Buffer): Buffer => mapField(packed, FIELDS.any.value, replace);
  const inWrapper = (wrapper: Buffer): Buffer => mapField(wrapper, FIELDS.resource.resource, inAny);
  return mapField(bytes, FIELDS.response.resources, (item) => {
    if (variant === "delta") return inWrapper(item);
    return isWrapped(item) ? mapField(item, FIELDS.any.value, inWrapper) : inAny(item);
  });
}
