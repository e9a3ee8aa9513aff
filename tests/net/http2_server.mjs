// http2_server.mjs PEM only|both: prints its port, and ends when its standard input closes.
import { readFileSync } from "node:fs";
import { createSecureServer } from "node:http2";

const pem = readFileSync(process.argv[2]);
const options = { key: pem, cert: pem, allowHTTP1: process.argv[3] === "both" };
const server = createSecureServer(options, ({ httpVersion }, response) =>
  response.end(`<title>${httpVersion}</title>${" ".repeat(50_000)}`),
);
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
process.stdin.on("end", () => process.exit()).resume();
