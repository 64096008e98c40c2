/** The JSON text of a protobufjs descriptor, made by `scripts/envoy-descriptor.mjs` and embedded by the build. */
declare module "virtual:envoy-descriptor" {
  const text: string;
  export default text;
}
