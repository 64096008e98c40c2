import { randomUUID } from "node:crypto";
import * as discovery from "../../src/wire/discovery.ts";
import { CDS, ECDS, EDS, HEALTH, LDS, NDS, PCDS, RDS, SDS, WDS } from "../../src/wire/type-urls.ts";

const WILDCARD_TYPES = new Set([CDS, LDS, WDS, NDS, PCDS]);
const PUSH_ORDER = [CDS, EDS, LDS, RDS, SDS, WDS, ECDS, NDS, PCDS];

/** An endpoint assignment with a name and no hosts, which is istiod's answer for a cluster that it does not know. */
const emptyAssignment = (name) => ({ name, body: Buffer.concat([Buffer.of(0x0a, name.length), Buffer.from(name)]) });

/** One ADS stream, with the habits of istiod that an agent must cope with. */
export class ScriptedStream {
  /** By type URL: `names` (absent for a wildcard), the nonces `sent` and `acked`, and the last `error`. */
  watches = new Map();
  requests = [];
  /** Every nonce that this stream has sent. */
  nonces = new Set();
  #call;
  #config;

  /** `config` has `resources(type)`, a map by name, and `withholds(type)`. */
  constructor(variant, call, config) {
    this.variant = variant;
    this.#call = call;
    this.#config = config;
    call.on("data", (bytes) => this.#receive(bytes));
  }

  /** `changed` maps each type to the names that were put or removed. */
  push(changed) {
    for (const type of new Set([...PUSH_ORDER, ...changed.keys()])) {
      const watch = this.watches.get(type);
      // A changed cluster warms until its endpoints come again.
      const names = [...(changed.get(type) ?? []), ...((type === EDS && changed.get(CDS)) || [])];
      const wanted = names.filter((name) => watch && (watch.names?.has(name) ?? true));
      if (wanted.length > 0) this.#respond(type, wanted);
    }
  }

  /** Sends a response as it is, subscribed to or not. */
  send(typeUrl, resources, removedResources = []) {
    const [nonce, version] = [randomUUID(), new Date().toISOString()];
    const any = ({ body }) => ({ typeUrl, value: body });
    const watch = this.watches.get(typeUrl);
    if (watch) watch.sent = nonce;
    this.nonces.add(nonce);
    if (this.variant === "sotw") {
      const response = { typeUrl, nonce, versionInfo: version, resources: resources.map(any) };
      return this.#call.write(discovery.discoveryResponse.encode(response));
    }
    const wrapped = resources.map((resource) => ({ name: resource.name, version: "", resource: any(resource) }));
    const response = { typeUrl, nonce, systemVersionInfo: version, resources: wrapped, removedResources };
    return this.#call.write(discovery.deltaDiscoveryResponse.encode(response));
  }

  #receive(bytes) {
    const codec = this.variant === "delta" ? discovery.deltaDiscoveryRequest : discovery.discoveryRequest;
    const request = codec.decode(bytes);
    this.requests.push(request);
    if (request.typeUrl === HEALTH) return;
    const watch = this.watches.get(request.typeUrl);
    if (!watch || (this.variant === "sotw" && !request.responseNonce)) return this.#open(request);
    // A NACK or a stale nonce is dropped together with its subscription changes.
    if (request.errorDetail) return void (watch.error = request.errorDetail.message);
    if (request.responseNonce && request.responseNonce !== watch.sent) return;
    if (request.responseNonce) Object.assign(watch, { acked: request.responseNonce, error: undefined });
    if (watch.names) this.#resubscribe(watch, request);
  }

  #open({ typeUrl, resourceNames, resourceNamesSubscribe, initialResourceVersions = {} }) {
    const asked = resourceNames ?? resourceNamesSubscribe;
    const names = WILDCARD_TYPES.has(typeUrl) && asked.length === 0 ? undefined : new Set(asked);
    this.watches.set(typeUrl, { names });
    // Only a name that the client lists is ever removed.
    const held = names ? [] : [...this.#config.resources(typeUrl).keys(), ...Object.keys(initialResourceVersions)];
    this.#respond(typeUrl, [...asked, ...held]);
    const endpoints = typeUrl === CDS && this.watches.get(EDS);
    if (endpoints) this.#respond(EDS, [...endpoints.names]);
  }

  #resubscribe(watch, { typeUrl, resourceNames, resourceNamesSubscribe, resourceNamesUnsubscribe }) {
    const added = (resourceNames ?? resourceNamesSubscribe).filter((name) => !watch.names.has(name));
    watch.names = new Set(resourceNames ?? [...watch.names, ...added]);
    for (const name of resourceNamesUnsubscribe ?? []) watch.names.delete(name);
    if (added.length > 0) this.#respond(typeUrl, added);
  }

  #respond(type, names) {
    if (this.#config.withholds(type)) return;
    const known = this.#config.resources(type);
    const watched = this.watches.get(type).names;
    const isWholeSet = type === LDS || (type === CDS && this.variant === "sotw");
    const sentNames = isWholeSet ? (watched ?? known.keys()) : new Set(names);
    const lookUp = (name) => known.get(name) ?? (type === EDS ? emptyAssignment(name) : []);
    const resources = [...sentNames].flatMap(lookUp);
    const removed = watched ? [] : [...new Set(names)].filter((name) => !known.has(name));
    if (resources.length > 0 || [CDS, LDS, WDS].includes(type)) this.send(type, resources, removed);
  }
}
