// The SDKs prefer HTTP/2, and the server speaks HTTP/1.1.
import { ask, assert, create, differs } from "./harness.mjs";

differs("Sandbox.create({ httpVersion })", "The server always speaks HTTP/1.1.", async () => {
  for (const server of [{}, await ask("tls_options")]) {
    for (const httpVersion of ["2", "1.1"]) {
      const sandbox = await create({ ...server, httpVersion });
      assert.equal((await sandbox.commands.run("echo hi")).stdout, "hi\n");
      await sandbox.kill();
    }
  }
});
