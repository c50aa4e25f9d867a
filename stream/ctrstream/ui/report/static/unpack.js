// Reads the payload in the element with this id, as packing.py wrote it: its facts, and each table as {column: values}.
async function unpack(id) {
  if (!document.getElementById(id)) throw new Error("part of its data is missing");
  const packed = Uint8Array.from(atob(document.getElementById(id).textContent), (letter) => letter.charCodeAt(0));
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  let place = bytes.indexOf("\n".charCodeAt(0)) + 1;
  const { facts, tables, steps, least_log_rate } = JSON.parse(new TextDecoder().decode(bytes.subarray(0, place)));
  const restore = {
    whole: (code) => code,
    effect: (code) => code / steps,
    rate: (code) => (code / steps > least_log_rate ? Math.exp(code / steps) : 0),
  };

  // Counts outgrow the 32 bits of JavaScript's bit operators.
  function readCodes(rows, width, followed) {
    const codes = new Float64Array(rows);
    for (let row = 0, sum = 0; row < rows; row++) {
      let unsigned = 0;
      for (let plane = width - 1; plane >= 0; plane--) unsigned = 256 * unsigned + bytes[place + plane * rows + row];
      sum += unsigned % 2 ? -(unsigned + 1) / 2 : unsigned / 2;
      codes[row] = sum + (followed?.[row] ?? 0);
    }
    place += rows * width;
    return codes;
  }

  for (const [table, { rows, columns }] of Object.entries(tables)) {
    const codes = {};
    for (const { name, width, follows } of columns) codes[name] = readCodes(rows, width, codes[follows]);
    facts[table] = Object.fromEntries(columns.map(({ name, kind }) => [name, codes[name].map(restore[kind])]));
  }
  return facts;
}
