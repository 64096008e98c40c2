import protobuf from "protobufjs";
import standardProto from "../../proto/standard.proto?raw";

/** Field names are camelCase. A decoded message has defaults for absent scalars, and `null` for absent messages. */
export interface Codec<Message> {
  readonly encode: (message: Partial<Message>) => Buffer;
  /** Throws on bytes that are not this message. Unknown fields are dropped, and `bytes` fields are slices. */
  readonly decode: (bytes: Uint8Array) => Message;
}

const DECODING = { defaults: true, longs: Number, oneofs: true };

/** Wraps the bytes without copying them. */
export function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}

/** Gives codecs for the messages in the text of a file of `proto/`, which is parsed on first use. */
export function codecsOf(protoText: string): <Message>(name: string) => Codec<Message> {
  let root: protobuf.Root | undefined;
  const lookUp = (name: string): protobuf.Type => {
    root ??= protobuf.parse(protoText, protobuf.parse(standardProto).root).root;
    return root.lookupType(`holdfast.wire.${name}`);
  };
  return <Message>(name: string): Codec<Message> => {
    let found: protobuf.Type | undefined;
    const type = (): protobuf.Type => (found ??= lookUp(name));
    return {
      encode: (message) => asBuffer(type().encode(message).finish()),
      decode: (bytes) => type().toObject(type().decode(bytes), DECODING) as Message,
    };
  };
}
