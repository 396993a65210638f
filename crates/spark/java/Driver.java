// The Spark application: it defines RDDs and runs jobs as ferrodml asks.
package ferrodml;

import java.io.DataInputStream;
import java.io.File;
import java.io.IOException;
import java.io.Serializable;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HashMap;
import org.apache.spark.HashPartitioner;
import org.apache.spark.SparkConf;
import org.apache.spark.SparkContext;
import org.apache.spark.broadcast.Broadcast;
import org.apache.spark.rdd.RDD;
import org.apache.spark.rdd.ShuffledRDD;
import org.apache.spark.storage.StorageLevel;
import org.apache.spark.util.LongAccumulator;
import org.apache.spark.util.SerializableConfiguration;
import org.apache.spark.util.ShutdownHookManager;
import scala.Product2;
import scala.collection.Iterator;
import scala.runtime.AbstractFunction2;

public final class Driver {
    private static final int SEND = 0, DEFINE = 1, FORGET = 2, RUN = 3, FILES = 4;
    private static final int DONE = 0, FAILED_IN_LIBRARY = 1, FAILED_IN_SPARK = 2;
    private static final int BLOCKS = 0, SHUFFLED = 1;
    private static final int CACHED = 1, CHECKPOINTED = 2;
    private static final long UNASKED = 0L;

    private final Channel channel;
    private final SparkContext context;
    private final Cores cores;
    private final LongAccumulator moved;
    private final Broadcast hadoop;
    private final boolean hasCheckpointFolder;
    /** The stages and broadcasts, by ferrodml's numbers. */
    private final HashMap known = new HashMap();
    private int runningJobs;
    private long reportedMoved;

    /** The arguments are the private folder, the seconds to wait for executors, and default settings as `key=value`. */
    public static void main(String[] args) throws Exception {
        ShutdownHookManager.registerShutdownDeleteDir(new File(args[0]));
        Channel channel = new Channel();
        channel.start();
        try {
            SparkConf conf = new SparkConf();
            for (int index = 2; index < args.length; index++) {
                String[] setting = args[index].split("=", 2);
                conf.setIfMissing(setting[0], setting[1]);
            }
            if (conf.get("spark.master").startsWith("local")) {
                conf.setIfMissing("spark.checkpoint.dir", new File(args[0], "checkpoints").toURI().toString());
                conf.setIfMissing("spark.driver.host", "127.0.0.1").setIfMissing("spark.ui.enabled", "false");
            }
            Memory.divide(conf);
            channel.context = new SparkContext(conf);
            channel.context.addFile(new File(args[0], "libferrodml.so").toURI().toString());
            Driver driver = new Driver(channel);
            new Executors(channel, Long.parseLong(args[1])).await();
            driver.announce();
            driver.serve();
        } catch (Throwable cause) {
            fail(channel, UNASKED, cause);
        } finally {
            channel.exit();
        }
    }

    private Driver(Channel channel) {
        this.channel = channel;
        context = channel.context;
        cores = new Cores(context);
        moved = context.longAccumulator();
        hadoop = context.broadcast(new SerializableConfiguration(context.hadoopConfiguration()), Scala.ANY);
        String folder = context.getConf().get("spark.checkpoint.dir", "");
        hasCheckpointFolder = !folder.isEmpty();
        if (hasCheckpointFolder) {
            context.setCheckpointDir(folder);
        }
    }

    private void announce() throws IOException {
        long executorBytes = Memory.poolBytes(context.getConf());
        long[] capacity = {cores.ofAll(), cores.ofOne(), executorBytes, Runtime.getRuntime().maxMemory()};
        answer(channel, UNASKED, DONE, new Object[] {numbers(capacity)});
    }

    /** A message that has no answer and fails ends the application. */
    private void serve() throws Exception {
        countJobs(0);
        while (true) {
            DataInputStream message = channel.receive();
            int kind = message.readInt();
            if (kind == SEND) {
                known.put(key(message), context.broadcast(new Sent(Channel.bytes(message)), Scala.ANY));
            } else if (kind == DEFINE) {
                known.put(key(message), define(message));
            } else if (kind == FORGET) {
                forget(known.remove(key(message)));
            } else {
                long ticket = message.readLong();
                reply(ticket, kind == RUN ? (RDD) known.get(key(message)) : null, message);
            }
        }
    }

    /** Runs the stage, or without one serves a request for files. It has a thread of its own, so that jobs overlap. */
    private void reply(final long ticket, final RDD stage, final DataInputStream message) {
        new Thread() {
            public void run() {
                replyNow(ticket, stage, message);
            }
        }.start();
    }

    void replyNow(long ticket, RDD stage, DataInputStream message) {
        try {
            try {
                answer(channel, ticket, DONE, stage != null ? runJob(ticket, stage, message) : files(message));
            } catch (Throwable cause) {
                fail(channel, ticket, cause);
            }
        } catch (Throwable closed) {
            channel.exit();
        }
    }

    private synchronized void countJobs(int change) {
        runningJobs += change;
        channel.needsExecutors = runningJobs > 0;
    }

    /** The bytes that executors have moved since it was last asked, and the cores that there are now. */
    private synchronized byte[] news() {
        long fresh = moved.sum() - reportedMoved;
        reportedMoved += fresh;
        return numbers(new long[] {fresh, cores.ofAll(), cores.ofOne()});
    }

    private Stage define(DataInputStream message) throws IOException {
        int count = message.readInt();
        int keeping = message.readInt();
        byte[] program = Channel.bytes(message);
        Object[] inputs = new Object[message.readInt()];
        ArrayList dependencies = new ArrayList();
        for (int index = 0; index < inputs.length; index++) {
            int kind = message.readInt();
            if (kind == BLOCKS || kind == SHUFFLED) {
                RDD parent = (RDD) known.get(key(message));
                if (kind == SHUFFLED) {
                    parent = new ShuffledRDD(parent, new HashPartitioner(count), Scala.ANY, Scala.ANY, Scala.ANY);
                }
                inputs[index] = Integer.valueOf(dependencies.size());
                dependencies.add(new Reach(parent, ints(message)));
            } else {
                Broadcast[] sent = new Broadcast[message.readInt()];
                for (int part = 0; part < sent.length; part++) {
                    sent[part] = (Broadcast) known.get(key(message));
                }
                inputs[index] = sent;
            }
        }
        Stage stage = new Stage(context, dependencies, count, program, inputs, moved, hadoop);
        if (keeping == CHECKPOINTED && !hasCheckpointFolder) {
            stage.persist(StorageLevel.MEMORY_AND_DISK_SER_2());
            stage.localCheckpoint();
        } else if (keeping == CACHED || keeping == CHECKPOINTED) {
            stage.persist(StorageLevel.MEMORY_AND_DISK());
            if (keeping == CHECKPOINTED) {
                stage.checkpoint();
            }
        }
        return stage;
    }

    /** Spark's cleaner removes what no lineage needs any more. A local checkpoint cannot be made again, so it waits for that. */
    private void forget(Object item) {
        if (item instanceof Stage && ((Stage) item).getStorageLevel().deserialized()) {
            ((Stage) item).unpersist(false);
        }
    }

    /** Gives the news, and then what each partition emitted. */
    private Object[] runJob(long ticket, RDD stage, DataInputStream message) throws IOException {
        int start = message.readInt();
        int end = message.readInt();
        context.setJobGroup(Long.toString(ticket), "ferrodml", false);
        countJobs(1);
        Object[] results;
        try {
            results = (Object[]) context.runJob(stage, new FirstBytes(), Scala.range(start, end), Scala.ANY);
        } finally {
            countJobs(-1);
        }
        Object[] parts = new Object[results.length + 1];
        parts[0] = news();
        System.arraycopy(results, 0, parts, 1, results.length);
        return parts;
    }

    private Object[] files(DataInputStream message) throws IOException {
        Hadoop files = new Hadoop(context.hadoopConfiguration());
        try {
            return new Object[] {files.serve(Channel.bytes(message))};
        } finally {
            files.close();
        }
    }

    private static void fail(Channel channel, long ticket, Throwable failure) throws IOException {
        failure.printStackTrace();
        Throwable cause = failure;
        while (!(cause instanceof Failure) && cause.getCause() != null) {
            cause = cause.getCause();
        }
        if (cause instanceof Failure) {
            answer(channel, ticket, FAILED_IN_LIBRARY, new Object[] {((Failure) cause).encoded});
        } else {
            String text = cause.getMessage() == null || cause instanceof Error ? cause.toString() : cause.getMessage();
            text = channel.complaint == null ? text : channel.complaint;
            answer(channel, ticket, FAILED_IN_SPARK, new Object[] {text.getBytes(StandardCharsets.UTF_8)});
        }
    }

    private static void answer(Channel channel, long ticket, int status, Object[] parts) throws IOException {
        synchronized (channel.out) {
            channel.out.writeLong(ticket);
            channel.out.writeInt(status);
            channel.out.writeInt(parts.length);
            for (Object part : parts) {
                channel.out.writeInt(((byte[]) part).length);
                channel.out.write((byte[]) part);
            }
            channel.out.flush();
        }
    }

    private static Long key(DataInputStream message) throws IOException {
        return Long.valueOf(message.readLong());
    }

    private static int[] ints(DataInputStream message) throws IOException {
        int[] ints = new int[message.readInt()];
        for (int index = 0; index < ints.length; index++) {
            ints[index] = message.readInt();
        }
        return ints;
    }

    private static byte[] numbers(long[] numbers) {
        ByteBuffer bytes = ByteBuffer.allocate(8 * numbers.length);
        bytes.asLongBuffer().put(numbers);
        return bytes.array();
    }

    /** A class, since Spark would spend milliseconds of every job on inspecting a lambda. */
    static final class FirstBytes extends AbstractFunction2 implements Serializable {
        public Object apply(Object context, Object elements) {
            return ((Product2) ((Iterator) elements).next())._2();
        }
    }
}
