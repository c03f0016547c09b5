// The gRPC service of grpc_site.js and grpc_client.js. Its one message is `{string text = 1}`,
// so it needs no compiler.

/** @param {string} text */
function encode(text) {
  const bytes = Buffer.from(text);
  const length = [];
  let rest = bytes.length;
  for (; rest > 127; rest >>= 7) length.push((rest & 127) | 128);
  return Buffer.concat([Buffer.from([10, ...length, rest]), bytes]);
}

/** @param {Buffer} bytes */
function decode(bytes) {
  const lengthEnd = bytes.findIndex((byte, at) => at > 0 && byte < 128);
  return bytes.subarray(lengthEnd + 1).toString();
}

const method = (name, requestStream, responseStream) => ({
  path: `/test.Echo/${name}`,
  requestStream,
  responseStream,
  requestSerialize: encode,
  requestDeserialize: decode,
  responseSerialize: encode,
  responseDeserialize: decode,
});

export const ECHO = {
  Say: method("Say", false, false),
  Fail: method("Fail", false, false),
  Erase: method("Erase", false, false),
  Chat: method("Chat", true, true),
};
