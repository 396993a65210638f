// Hadoop's file systems, for the driver and the executors. `files/system.rs` makes the requests.
package ferrodml;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;

final class Hadoop {
    /** A request, and any answer but that to `read`, is words with a zero byte after each. */
    static byte[] serve(Configuration configuration, byte[] request) throws IOException {
        String[] words = new String(request, StandardCharsets.UTF_8).split("\0");
        String verb = words[0];
        Path path = new Path(words[1]);
        FileSystem system = path.getFileSystem(configuration);
        StringBuilder answer = new StringBuilder();
        if (verb.equals("read")) {
            return read(system, path, Long.parseLong(words[2]), Integer.parseInt(words[3]));
        } else if (verb.equals("status") && system.exists(path)) {
            describe(system.getFileStatus(path), answer);
        } else if (verb.equals("list")) {
            for (FileStatus status : system.listStatus(path)) {
                describe(status, answer);
            }
        } else if (verb.equals("put")) {
            system.copyFromLocalFile(false, true, new Path(new java.io.File(words[2]).toURI()), path);
        } else if (verb.equals("rename") && !system.rename(path, new Path(words[2]))) {
            throw new IOException("cannot rename " + path + " to " + words[2]);
        } else if (verb.equals("delete")) {
            system.delete(path, true);
        }
        return answer.toString().getBytes(StandardCharsets.UTF_8);
    }

    private static byte[] read(FileSystem system, Path path, long start, int length) throws IOException {
        byte[] bytes = new byte[length];
        FSDataInputStream in = system.open(path);
        try {
            in.readFully(start, bytes);
        } finally {
            in.close();
        }
        return bytes;
    }

    private static void describe(FileStatus status, StringBuilder answer) {
        answer.append(status.getPath().getName() + "\0" + status.isDirectory() + "\0");
        answer.append(status.getLen() + "\0" + status.getModificationTime() + "\0");
    }
}
