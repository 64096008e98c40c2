import type { Writer } from "protobufjs/minimal.js";

/** Field names are camelCase. A decoded message has defaults for absent scalars, and `null` for absent messages. */
export interface Codec<Message> {
  readonly encode: (message: Partial<Message>) => Buffer;
  /** Throws on bytes that are not this message. Unknown fields are dropped, and `bytes` fields are slices. */
  readonly decode: (bytes: Uint8Array) => Message;
}

/** What `scripts/proto-codecs.mjs` makes of a message in `proto/`. */
export interface GeneratedType {
  encode(message: object): Writer;
  decode(bytes: Uint8Array): object;
  toObject(message: object, options: typeof DECODING): object;
}

const DECODING = { defaults: true, longs: Number, oneofs: true };

/** Wraps the bytes without copying them. */
export function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}

/** Gives codecs for the messages of a file of `proto/`. */
export function codecsOf(types: Readonly<Record<string, GeneratedType>>): <Message>(name: string) => Codec<Message> {
  return <Message>(name: string): Codec<Message> => {
    const type = types[name];
    if (!type) throw new Error(`proto/ has no message ${name} in that file`);
    return {
      encode: (message) => asBuffer(type.encode(message).finish()),
      decode: (bytes) => type.toObject(type.decode(bytes), DECODING) as Message,
    };
  };
}
