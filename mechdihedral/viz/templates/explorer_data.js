// Undoes the packing of explorer.py.
async function unpackIntegers(text) {
  const planes = await unpackBytes(text);
  const count = planes.length / 4;
  return Int32Array.from({ length: count }, (_, i) => {
    const folded = planes[i] | (planes[count + i] << 8) | (planes[2 * count + i] << 16) | (planes[3 * count + i] << 24);
    return (folded >>> 1) ^ -(folded & 1);
  });
}

async function readVote(vote, classes) {
  const marks = await unpackBytes(vote.marks);
  const starts = await unpackIntegers(vote.starts);
  return {
    holds(input, element) {
      const bit = input * classes + element;
      return Boolean(marks[bit >> 3] & (1 << (bit & 7)));
    },
    steps: (input) =>
      vote.rings.flatMap((ring, index) => {
        const start = starts[input * vote.rings.length + index];
        return [...ring.slice(start), ...ring.slice(0, start)].flat();
      }),
  };
}

async function readRow(row, inputs) {
  const classes = row.mean.length;
  const axes = new Float32Array((await unpackBytes(row.axes)).buffer);
  const counts = await unpackIntegers(row.counts);
  return {
    name: row.name,
    vote: row.vote && (await readVote(row.vote, classes)),
    values: (input) =>
      row.mean.map((mean, element) => {
        let value = mean;
        for (let axis = 0; axis < axes.length / classes; axis++) {
          value += counts[axis * inputs + input] * axes[axis * classes + element];
        }
        return value;
      }),
  };
}

async function readLogits(data) {
  const answers = await unpackIntegers(data.answers);
  const predictions = await unpackIntegers(data.predictions);
  const rows = await Promise.all(data.rows.map((row) => readRow(row, answers.length)));
  return { ...data, answers, predictions, rows };
}
