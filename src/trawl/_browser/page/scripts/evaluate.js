// Runs a user's script as the page would, and gives its value as JSON of bounded length.
async (script, maxLength) => {
  let expression;
  try {
    expression = (async () => {}).constructor(`return (${script}\n)`);
  } catch {
    // Statements, then, whose value is that of the last.
    expression = () => {
      try {
        return (0, eval)(script);
      } catch (error) {
        if (!/^SyntaxError: Illegal return/.test(error)) throw error;
        return (async () => {}).constructor(script)();
      }
    };
  }
  try {
    const result = await expression();
    const json = JSON.stringify(typeof result === "function" ? await result() : result) ?? "null";
    return json.length > maxLength ? {} : { json };
  } catch (error) {
    return { thrown: String(error).slice(0, 1000) };
  }
};
