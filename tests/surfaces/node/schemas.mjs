// Validates the OpenRPC document, then the params, results, errors and events of real calls against it.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { appendFileSync } from "node:fs";
import { connect } from "node:net";

import openrpc from "@open-rpc/schema-utils-js";
import Ajv from "ajv";
import { createMessageConnection } from "vscode-jsonrpc/node";

const socket = connect(JSON.parse(execFileSync("okstra", ["daemon", "start", "--json"])).socket);
const connection = createMessageConnection(socket, socket);
connection.listen();

const document = await connection.sendRequest("rpc.discover");
assert.equal(openrpc.validateOpenRPCDocument(document), true);
assert.notEqual(openrpc.validateOpenRPCDocument({ ...document, methods: [{}] }), true);

const ajv = new Ajv({ strict: false, validateFormats: false });
ajv.addSchema({ components: document.components }, "okstra");
const compile = (schema) => ajv.compile(schema.$ref ? { $ref: `okstra${schema.$ref}` } : schema);
function check(what, schema, value) {
  const fits = compile(schema);
  assert.ok(fits(value), `${what}: ${ajv.errorsText(fits.errors)}`);
}
const methods = new Map(document.methods.map((method) => [method.name, method]));
methods.forEach((method) => compile(method.result.schema));

assert.equal(methods.get("backup").params.find((param) => param.name === "file").required, true);

const called = new Set();
async function call(name, own = {}) {
  const [method, params] = [methods.get(name), { cwd: process.cwd(), ...own }];
  for (const [key, value] of Object.entries(params)) {
    check(`${name} ${key}`, method.params.find((param) => param.name === key).schema, value);
  }
  const result = await connection.sendRequest(name, params);
  check(name, method.result.schema, result);
  assert.ok(!compile(method.result.schema)(42), `the schema of ${name} admits anything`);
  called.add(name);
  return result;
}

const events = [];
connection.onNotification("events.event", (event) => events.push(event));
const { subscription } = await call("events.subscribe");
const { run } = await call("run", { request: "why twice?", type: "error-analysis", detach: true });
await call("wait", { run, timeout: 600 });
for (const name of ["status", "report", "logs", "events", "resume", "cancel", "runs.show"]) await call(name, { run });
for (const name of ["status", "models", "doctor", "daemon.status", "runs.list"]) await call(name);
await call("report", { format: "markdown" });
await call("report", { path: true });
await call("brief", { type: "error-analysis" });
await call("backup", { file: "../copy.db" });
await call("gc", { dryRun: true });
await call("cli.run", { argv: ["status"] });
await call("demo");
await call("demo", { what: "build" });
appendFileSync("shop/pay.py", "# reviewed\n");
const reviewed = await call("review", { quick: true });
for (const name of ["report", "runs.show"]) await call(name, { run: reviewed.run });
await call("code-review.target");
const led = await call("prepare", { request: "by hand", taskKey: "led" });
await call("next", { run: led.run });
await call("cancel", { run: led.run });
await call("events.unsubscribe", { subscription });

assert.ok(events.length > 20);
events.forEach((event) => check(event.kind, document["x-notifications"]["events.event"], event));
const refusal = await call("status", { run: "no-such" }).catch((error) => error);
check("an error", document["x-error-data"], refusal.data);
assert.equal(refusal.data.kind, "not-found");

console.log(`The results fit, of ${called.size} of the ${methods.size} methods.`);
socket.destroy();
