export type ScalarKind = "string" | "bool" | "int32" | "uint32" | "int64" | "double" | "duration";

export interface MessageType {
  readonly kind: "message";
  readonly fields: Readonly<Record<string, FieldType>>;
  /** The fields of which at most one may be set. */
  readonly oneOf: readonly string[];
}

export interface EnumType {
  readonly kind: "enum";
  readonly numbers: Readonly<Record<string, number>>;
}

/** As much of protobuf's type system as ProxyConfig uses. */
export type FieldType =
  | { readonly kind: ScalarKind }
  | { readonly kind: "wrapper" | "list" | "map"; readonly of: FieldType }
  | EnumType
  | MessageType;

export const string: FieldType = { kind: "string" };
export const bool: FieldType = { kind: "bool" };
export const int32: FieldType = { kind: "int32" };
export const uint32: FieldType = { kind: "uint32" };
export const double: FieldType = { kind: "double" };
export const duration: FieldType = { kind: "duration" };

// A wrapper tells "false" and "0" from "not set".
export const boolValue: FieldType = { kind: "wrapper", of: bool };
export const int32Value: FieldType = { kind: "wrapper", of: int32 };
export const int64Value: FieldType = { kind: "wrapper", of: { kind: "int64" } };

export function listOf(of: FieldType): FieldType {
  return { kind: "list", of };
}

export function mapOf(of: FieldType): FieldType {
  return { kind: "map", of };
}

/** An enum whose values count up from 0. */
export function enumOf(...names: string[]): EnumType {
  return { kind: "enum", numbers: Object.fromEntries(names.map((name, number) => [name, number])) };
}

export function message(fields: MessageType["fields"], alternatives: MessageType["fields"] = {}): MessageType {
  return { kind: "message", fields: { ...fields, ...alternatives }, oneOf: Object.keys(alternatives) };
}
