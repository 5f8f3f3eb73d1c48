import java.io.*;
import java.nio.charset.StandardCharsets;
import java.util.HexFormat;
import org.apache.avro.*;
import org.apache.avro.data.TimeConversions;
import org.apache.avro.generic.*;
import org.apache.avro.io.*;

/** Answers each line of tab-separated arguments with one line from Apache Avro. */
public class Oracle {
  static final HexFormat HEX = HexFormat.of();

  public static void main(String[] args) throws IOException {
    var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    var out = new PrintWriter(System.out, false, StandardCharsets.UTF_8);
    int n = 0;
    for (String line; (line = in.readLine()) != null; n++) {
      String[] parts = line.split("\t", -1);
      try {
        Schema schema = parse(parts[0]);
        out.println(switch (args[0]) {
          case "rewrite" -> rewrite(schema, read(schema, parts[1], new GenericData()), n % 2 == 0);
          case "logical" -> read(schema, parts[1], withConversions());
          default -> SchemaCompatibility.checkReaderWriterCompatibility(schema, parse(parts[1])).getType();
        });
      } catch (IOException | RuntimeException e) {
        out.println("error: " + e.toString().replace('\n', ' '));
      }
    }
    out.flush();
  }

  /** Java cannot check a default whose type is a record that it is still parsing. */
  static Schema parse(String text) {
    return new Schema.Parser().setValidateDefaults(false).parse(text);
  }

  static Object read(Schema schema, String hex, GenericData model) throws IOException {
    var decoder = DecoderFactory.get().binaryDecoder(HEX.parseHex(hex), null);
    Object datum = new GenericDatumReader<>(schema, schema, model).read(null, decoder);
    if (!decoder.isEnd()) throw new IOException("bytes are left over");
    return datum;
  }

  /** The datum in Avro's JSON encoding, and in its binary one, with or without sized blocks. */
  static String rewrite(Schema schema, Object datum, boolean blocks) throws IOException {
    var json = new ByteArrayOutputStream();
    var binary = new ByteArrayOutputStream();
    var factory = new EncoderFactory().configureBlockSize(64);
    for (Encoder encoder : new Encoder[] {
      factory.jsonEncoder(schema, json),
      blocks ? factory.blockingBinaryEncoder(binary, null) : factory.binaryEncoder(binary, null),
    }) {
      new GenericDatumWriter<>(schema, new GenericData()).write(datum, encoder);
      encoder.flush();
    }
    return json.toString(StandardCharsets.UTF_8) + "\t" + HEX.formatHex(binary.toByteArray());
  }

  static GenericData withConversions() {
    var model = new GenericData();
    for (Conversion<?> conversion : new Conversion<?>[] {
      new Conversions.DecimalConversion(), new Conversions.BigDecimalConversion(),
      new Conversions.UUIDConversion(), new Conversions.DurationConversion(),
      new TimeConversions.DateConversion(), new TimeConversions.TimeMicrosConversion(),
      new TimeConversions.TimestampMicrosConversion(), new TimeConversions.TimestampNanosConversion(),
      new TimeConversions.LocalTimestampMillisConversion(),
    }) model.addLogicalTypeConversion(conversion);
    return model;
  }
}
