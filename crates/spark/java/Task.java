// One partition of a stage at work. The native program calls back for its inputs, its output and files.
package ferrodml;

import java.io.IOException;
import java.util.ArrayList;
import org.apache.spark.TaskContext;
import org.apache.spark.broadcast.Broadcast;
import org.apache.spark.util.SerializableConfiguration;
import scala.Product2;
import scala.Tuple2;
import scala.collection.Iterator;

final class Task {
    private final Stage stage;
    private final int partition;
    private final TaskContext context;
    private final ArrayList output = new ArrayList();
    /** For each input, how many parcels it has given. */
    private final int[] taken;
    private final Iterator[] shuffled;
    /** Keeps the block alive while the native side takes its share of it. */
    private Block current;
    private boolean ownsCurrent;
    private Hadoop files;

    Task(Stage stage, int partition, TaskContext context) {
        this.stage = stage;
        this.partition = partition;
        this.context = context;
        taken = new int[stage.inputs.length];
        shuffled = new Iterator[stage.inputs.length];
    }

    ArrayList run() {
        try {
            long parcel = Native.run(Native.pool(), stage.program, partition, context.cpus(), this);
            if (parcel != 0L) {
                output.add(new Block(parcel));
            }
            return output;
        } finally {
            release();
            if (files != null) {
                files.close();
            }
        }
    }

    /** Spark only marks a task that it kills, and keeps its core until it returns. */
    boolean isKilled() {
        return context.isInterrupted();
    }

    /** The next parcel of an input, or 0 at its end. */
    long next(int input) {
        release();
        current = find(input, taken[input]++);
        return current == null ? 0L : current.parcel();
    }

    void emit(int key, byte[] bytes) {
        output.add(new Tuple2(Integer.valueOf(key), bytes));
    }

    byte[] files(byte[] request) throws IOException {
        if (files == null) {
            files = new Hadoop(((SerializableConfiguration) stage.hadoop.value()).value());
        }
        return files.serve(request);
    }

    private void release() {
        if (ownsCurrent) {
            current.close();
        }
        ownsCurrent = false;
    }

    private Block find(int input, int position) {
        Object source = stage.inputs[input];
        if (source instanceof Broadcast[]) {
            Broadcast[] sent = (Broadcast[]) source;
            return position > 0 ? null : ((Sent) sent[partition % sent.length].value()).block();
        }
        Object dependency = stage.dependencies().apply(((Integer) source).intValue());
        Reach reach = (Reach) dependency;
        if (!(reach.rdd() instanceof Stage)) {
            return findShuffled(input, reach);
        }
        int parent = reach.start(partition) + position;
        if (parent >= reach.end(partition)) {
            return null;
        }
        // The iterator is not run to its end, so the block stays locked in the cache until the task is over.
        Block block = (Block) reach.rdd().iterator(new Stage.Part(parent), context).next();
        stage.moved.add(block.takeArrivedBytes());
        ownsCurrent = !reach.rdd().getStorageLevel().isValid();
        return block;
    }

    private Block findShuffled(int input, Reach reach) {
        if (shuffled[input] == null) {
            shuffled[input] = reach.rdd().iterator(new Stage.Part(partition), context);
        }
        if (!shuffled[input].hasNext()) {
            return null;
        }
        byte[] bytes = (byte[]) ((Product2) shuffled[input].next())._2();
        stage.moved.add((long) bytes.length);
        Block block = Block.decode(bytes);
        ownsCurrent = true;
        return block;
    }
}
