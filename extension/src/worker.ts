// Runs the WebAssembly off the page's thread. The first message brings it, and each other is a call.
import { decompress } from "lzma1";

export interface Packed {
  text: string;
  length: number;
}

export interface Call {
  id: number;
  request: unknown;
}

export type Answer = { id: number; reply: unknown } | { id: number; fault: string };

/** Undoes `pack` in build.js. */
function unpack({ text, length }: Packed): ArrayBuffer {
  const bytes = new DataView(new ArrayBuffer((text.length / 5) * 4));
  for (let group = 0; group < text.length / 5; group++) {
    let word = 0;
    for (let place = 0; place < 5; place++) {
      const code = text.charCodeAt(group * 5 + place);
      word = word * 85 + code - 40 - (code > 92 ? 1 : 0) - (code > 96 ? 1 : 0);
    }
    bytes.setUint32(group * 4, word);
  }
  return new Uint8Array(decompress(new Uint8Array(bytes.buffer, 0, length))).buffer;
}

/** Speaks the protocol of the crate wasm-minimal-protocol. These two imports are all that it can do. */
async function start(packed: Packed): Promise<(request: string) => string> {
  let input = new Uint8Array();
  let output = "";
  const bytes = (at: number, length: number) => new Uint8Array(memory.buffer, at >>> 0, length);
  const { instance } = await WebAssembly.instantiate(unpack(packed), {
    typst_env: {
      wasm_minimal_protocol_write_args_to_buffer: (at: number) => bytes(at, input.length).set(input),
      wasm_minimal_protocol_send_result_to_host: (at: number, length: number) => {
        output = new TextDecoder().decode(bytes(at, length));
      },
    },
  });
  const { memory, call } = instance.exports as { memory: WebAssembly.Memory; call(length: number): number };
  return (request) => {
    input = new TextEncoder().encode(request);
    if (call(input.length) !== 0) throw new Error(output);
    return output;
  };
}

self.onmessage = ({ data: packed }: MessageEvent<Packed>) => {
  let started: ReturnType<typeof start> | undefined;
  let queue = Promise.resolve();
  const answer = async ({ id, request }: Call) => {
    try {
      started ??= start(packed);
      const call = await started;
      self.postMessage({ id, reply: JSON.parse(call(JSON.stringify(request))) } satisfies Answer);
    } catch (error) {
      // After a trap, its memory cannot be trusted.
      started = undefined;
      self.postMessage({
        id,
        fault: error instanceof Error ? error.message : String(error),
      } satisfies Answer);
    }
  };
  self.onmessage = ({ data }: MessageEvent<Call>) => {
    queue = queue.then(() => answer(data));
  };
};
