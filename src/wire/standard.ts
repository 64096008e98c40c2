export interface Any {
  readonly typeUrl: string;
  readonly value: Uint8Array;
}

export interface Status {
  readonly code: number;
  readonly message: string;
}

export interface Struct {
  readonly fields: Readonly<Record<string, Value>>;
}

export interface Value {
  readonly nullValue?: number;
  readonly numberValue?: number;
  readonly stringValue?: string;
  readonly boolValue?: boolean;
  readonly structValue?: Struct;
  readonly listValue?: { readonly values: readonly Value[] };
}

export type Json = null | boolean | number | string | Json[] | JsonObject;
export interface JsonObject {
  [key: string]: Json;
}

function valueToJson(value: Value): Json {
  if (value.structValue) return structToJson(value.structValue);
  if (value.listValue) return value.listValue.values.map(valueToJson);
  return value.stringValue ?? value.numberValue ?? value.boolValue ?? null;
}

function jsonToValue(json: Json): Value {
  if (json === null) return { nullValue: 0 };
  if (typeof json === "string") return { stringValue: json };
  if (typeof json === "number") return { numberValue: json };
  if (typeof json === "boolean") return { boolValue: json };
  return Array.isArray(json) ? { listValue: { values: json.map(jsonToValue) } } : { structValue: jsonToStruct(json) };
}

export function structToJson(struct: Struct | null): JsonObject {
  return Object.fromEntries(Object.entries(struct?.fields ?? {}).map(([key, value]) => [key, valueToJson(value)]));
}

export function jsonToStruct(json: JsonObject): Struct {
  return { fields: Object.fromEntries(Object.entries(json).map(([key, value]) => [key, jsonToValue(value)])) };
}
