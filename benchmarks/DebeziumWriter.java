import io.debezium.embedded.Connect;
import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import java.io.FileReader;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Properties;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.source.SourceRecord;

/** The peer of the capture benchmarks: each of Debezium's batches is one transaction, with each key's last state. */
public class DebeziumWriter {
    static final String UPSERT = "insert into items (id, name, price, version) values (?, ?, ?, ?) on conflict (id) "
        + "do update set name = excluded.name, price = excluded.price, version = excluded.version";

    public static void main(String[] arguments) throws Exception {
        Properties settings = new Properties();
        settings.load(new FileReader(arguments[0]));
        Connection destination = DriverManager.getConnection(settings.getProperty("destination.url"));
        destination.setAutoCommit(false);
        DebeziumEngine.create(Connect.class).using(settings).notifying((events, committer) -> {
            System.out.println("batch " + System.currentTimeMillis());
            write(destination, events);
            for (var event : events) committer.markProcessed(event);
            committer.markBatchFinished();
        }).build().run();
    }

    static void write(Connection destination, List<ChangeEvent<SourceRecord, SourceRecord>> events) {
        var rows = new LinkedHashMap<Long, Struct>();
        for (var event : events) {
            if (event.value().value() instanceof Struct change && change.schema().field("after") != null) {
                rows.put(((Struct) event.value().key()).getInt64("id"), change.getStruct("after"));
            }
        }
        try (PreparedStatement upsert = destination.prepareStatement(UPSERT);
             PreparedStatement delete = destination.prepareStatement("delete from items where id = ?")) {
            for (var each : rows.entrySet()) {
                Struct row = each.getValue();
                PreparedStatement statement = row == null ? delete : upsert;
                statement.setLong(1, each.getKey());
                if (row != null) {
                    upsert.setString(2, row.getString("name"));
                    upsert.setObject(3, row.get("price"));
                    upsert.setLong(4, row.getInt64("version"));
                }
                statement.addBatch();
            }
            upsert.executeBatch();
            delete.executeBatch();
            destination.commit();
        } catch (java.sql.SQLException error) {
            throw new RuntimeException(error);
        }
    }
}
