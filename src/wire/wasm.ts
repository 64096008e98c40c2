import wasmProto from "../../proto/wasm.proto?codecs";
import { codecsOf } from "./codec.ts";
import type { Any, Struct } from "./standard.ts";

export interface RemoteDataSource {
  readonly httpUri: { readonly uri: string; readonly timeout: { seconds: number; nanos: number } | null } | null;
  readonly sha256: string;
}

export interface VmConfig {
  readonly code: { readonly local?: { filename: string } | null; readonly remote?: RemoteDataSource | null } | null;
  readonly environmentVariables: Uint8Array;
}

const codec = codecsOf(wasmProto);
export const typedExtensionConfig = codec<{ name: string; typedConfig: Any | null }>("TypedExtensionConfig");
export const typedStruct = codec<{ typeUrl: string; value: Struct | null }>("TypedStruct");
export const wasmFilter = codec<{ config: Uint8Array }>("Wasm");
export const pluginConfig = codec<{ vmConfig: Uint8Array; failOpen: boolean; failurePolicy: number }>("PluginConfig");
export const vmConfig = codec<VmConfig>("VmConfig");
export const environmentVariables = codec<{ keyValues: Record<string, string> }>("EnvironmentVariables");
export const httpRbac = codec<{ rules: Uint8Array; rulesStatPrefix: string }>("HttpRbac");
export const networkRbac = codec<{ rules: Uint8Array; statPrefix: string }>("NetworkRbac");
