// Takes a run to its report through the official MCP SDK, with its default timeout, and prints what it saw.
//
//   node sdk-client.mjs NODE_MODULES
import { writeFileSync } from "node:fs";
import { createRequire } from "node:module";

const load = createRequire(`${process.argv[2]}/`);
const { Client } = load("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = load("@modelcontextprotocol/sdk/client/stdio.js");

const client = new Client({ name: "test", version: "1" });
await client.connect(new StdioClientTransport({ command: "okstra", args: ["mcp"], env: process.env }));
const tools = (await client.listTools()).tools.map((tool) => tool.name);
const calls = [];
async function call(name, input = {}) {
  const { content, isError } = await client.callTool({ name, arguments: input });
  calls.push({ name, isError, text: content[0].text });
}

await call("run", { request: "why twice?", type: "error-analysis", quick: true });
// The workers are held, so only okstra's own cap can end this before the SDK gives up.
await call("wait", { timeout: 3600 });
writeFileSync(`${process.env.WORLD}/hold.gate`, "\n".repeat(10));
for (const name of ["wait", "report", "status", "logs", "brief", "models", "doctor"]) await call(name);
await call("run", { request: "again", maxCalls: 1 });
await call("wait");
await call("cancel", { run: "again" });
await call("resume", { run: "again" });
await client.close();
console.log(JSON.stringify({ tools, calls }));
