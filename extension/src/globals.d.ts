// build.js provides these.
declare const WORKER_SOURCE: string;
declare const PACKED_WASM: import("./worker").Packed;

declare module "*.css" {
  const text: string;
  export default text;
}
