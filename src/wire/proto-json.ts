// Protobuf's JSON form, written straight to the wire: https://protobuf.dev/programming-guides/json/
// protobufjs alone knows neither `@type` nor the short forms of the well-known types.
import protobuf, { type Field, type Type, type Writer } from "protobufjs";

export type ProtoJson = Readonly<Record<string, unknown>>;
type TypeLookup = (typeUrl: string) => Type;
type ScalarType = "string" | "bytes" | "bool" | "double" | "int32";

const LENGTH_DELIMITED = 2;
const WIRE_TYPES = protobuf.types.basic as Readonly<Record<string, number>>;

const tag = (id: number, wireType: number): number => ((id << 3) | wireType) >>> 0;

function durationFields(value: unknown): ProtoJson {
  const [, seconds, fraction = ""] = /^(\d+)(?:\.(\d{1,9}))?s$/.exec(String(value)) ?? [];
  if (seconds === undefined) throw new Error(`expected a duration such as "1.5s", found ${JSON.stringify(value)}`);
  return { seconds: Number(seconds), nanos: Number(fraction.padEnd(9, "0")) };
}

function valueFields(value: unknown): ProtoJson {
  if (value === null) return { nullValue: 0 };
  if (Array.isArray(value)) return { listValue: value };
  if (typeof value === "string") return { stringValue: value };
  if (typeof value === "number") return { numberValue: value };
  return typeof value === "boolean" ? { boolValue: value } : { structValue: value };
}

const WRAPPERS = ["Bool", "Bytes", "Double", "Float", "Int32", "Int64", "String", "UInt32", "UInt64"];

/** How each well-known type's short form spells out as fields. */
const SHORT_FORMS = new Map<string, (value: unknown) => ProtoJson>([
  ["Duration", durationFields],
  ["Value", valueFields],
  ["Struct", (fields) => ({ fields })],
  ["ListValue", (values) => ({ values })],
  ...WRAPPERS.map((name) => [`${name}Value`, (value: unknown) => ({ value })] as const),
]);

const isWellKnown = (type: Type): boolean => type.parent?.name === "protobuf";

function writeAny(writer: Writer, any: ProtoJson, lookUp: TypeLookup): void {
  const typeUrl = any["@type"];
  if (typeof typeUrl !== "string") throw new Error(`an Any needs "@type"`);
  const type = lookUp(typeUrl);
  writer.uint32(tag(1, LENGTH_DELIMITED)).string(typeUrl);
  writeNested(writer, 2, type, isWellKnown(type) ? any.value : any, lookUp);
}

function writeNested(writer: Writer, id: number, type: Type, value: unknown, lookUp: TypeLookup): void {
  writer.uint32(tag(id, LENGTH_DELIMITED)).fork();
  const shortForm = isWellKnown(type) ? SHORT_FORMS.get(type.name) : undefined;
  if (shortForm) writeMessage(writer, type, shortForm(value), lookUp);
  else if (typeof value !== "object" || value === null) throw new Error(`expected an object for ${type.fullName}`);
  else if (type.name === "Any" && isWellKnown(type)) writeAny(writer, value as ProtoJson, lookUp);
  else writeMessage(writer, type, value as ProtoJson, lookUp);
  writer.ldelim();
}

function writeScalar(writer: Writer, id: number, type: string, value: unknown): void {
  if (typeof value === "object" && !(value instanceof Uint8Array)) throw new Error(`expected a value of type ${type}`);
  writer.uint32(tag(id, WIRE_TYPES[type] ?? 0))[type as ScalarType](value as never);
}

function writeValue(writer: Writer, id: number, field: Field, value: unknown, lookUp: TypeLookup): void {
  const { resolvedType } = field;
  if (resolvedType instanceof protobuf.Type) return writeNested(writer, id, resolvedType, value, lookUp);
  if (!resolvedType) return writeScalar(writer, id, field.type, value);
  const number = typeof value === "number" ? value : resolvedType.values[String(value)];
  if (number === undefined) throw new Error(`${resolvedType.fullName} has no value ${String(value)}`);
  writeScalar(writer, id, "int32", number);
}

function writeField(writer: Writer, field: Field, value: unknown, lookUp: TypeLookup): void {
  if (field instanceof protobuf.MapField) {
    for (const [key, entry] of Object.entries(value as ProtoJson)) {
      if (entry === undefined) continue;
      writer.uint32(tag(field.id, LENGTH_DELIMITED)).fork();
      writeScalar(writer, 1, field.keyType, field.keyType === "string" ? key : JSON.parse(key));
      writeValue(writer, 2, field, entry, lookUp);
      writer.ldelim();
    }
  } else if (field.repeated) {
    if (!Array.isArray(value)) throw new Error(`expected a list for ${field.fullName}`);
    for (const item of value) writeValue(writer, field.id, field, item, lookUp);
  } else {
    writeValue(writer, field.id, field, value, lookUp);
  }
}

/** Writes fields in the order of the object's keys, so equal objects give equal bytes. */
export function writeMessage(writer: Writer, type: Type, message: ProtoJson, lookUp: TypeLookup): void {
  for (const name in message) {
    const value = message[name];
    if (value === undefined || name === "@type") continue;
    const field = type.fields[name];
    if (!field) throw new Error(`${type.fullName.slice(1)} has no field "${name}"`);
    field.resolve();
    writeField(writer, field, value, lookUp);
  }
}
