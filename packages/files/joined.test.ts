// Exports that were joined with `cat`.
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { read, readEvents } from "../../test/support/files.ts";
import { projectsFile } from "../cli/data/projects-file.ts";

const projectsIn = async (content) => (await read(projectsFile, content)).map(({ project }) => project);

test.each([
  ["CSV", "id,name\n1,Acme\n", "id,name\n2,Globex\n"],
  ["CSV with byte-order marks", "\ufeffid,name\r\n1,Acme\r\n", "\ufeffid,name\r\n2,Globex\r\n"],
  ["quoted CSV with byte-order marks", '\ufeff"id","name"\n"1","Acme"\n', '\ufeff"id","name"\n"2","Globex"\n'],
  ["TSV with byte-order marks", "\ufeffid\tname\n1\tAcme\n", "\ufeffid\tname\n2\tGlobex\n"],
  ["CSV with types", "id,name\nUInt8,String\n1,Acme\n", "id,name\nUInt8,String\n2,Globex\n"],
  ["JSON arrays", '["id","name"]\n[1,"Acme"]\n', '["id","name"]\n[2,"Globex"]\n'],
  ["JSON Lines with byte-order marks", '\ufeff{"id":1,"name":"Acme"}\n', '\ufeff{"id":2,"name":"Globex"}\n'],
  ["gzip", gzipSync("id,name\n1,Acme\n"), gzipSync("id,name\n2,Globex\n")],
])("two exports as %s give the rows of both, and no other", async (_, first, second) => {
  expect(await projectsIn(Buffer.concat([Buffer.from(first), Buffer.from(second)]))).toEqual([
    { id: "1", name: "Acme" },
    { id: "2", name: "Globex" },
  ]);
});

test.each(["id,name\n1,Acme\nname,id\nGlobex,2\n", '["id","name"]\n[1,"Acme"]\n["name","id"]\n["Globex",2]\n'])(
  "a second export with its columns in another order is refused: %#",
  async (content) => {
    await expect(projectsIn(content)).rejects.toThrow(/line 3: .* another order/);
  },
);

test("plain text after gzipped text is refused", async () => {
  const joined = Buffer.concat([gzipSync("team_id,timestamp\n1,0\n"), Buffer.from("2,0\n")]);
  await expect(readEvents(joined)).rejects.toThrow("the gzip file is damaged");
});
